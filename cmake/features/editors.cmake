# The script finds the program from here: see editors/gdb/symtrail_gdb/engine.py.
install(DIRECTORY editors/gdb/ DESTINATION share/symtrail FILES_MATCHING PATTERN *.py
  PATTERN __pycache__ EXCLUDE)
