install(TARGETS symtrail symtrail_static symtrail_shared)
install(DIRECTORY include/symtrail TYPE INCLUDE)
