package main

// void descend(int depth, int mode);
// void in_thread(void);
// void burn(void);
import "C"

//export callback
func callback(depth C.int, mode C.int) {
	if depth == 0 && mode == 0 {
		faultsLater(nil)
	}
	C.descend(depth-1, mode)
}

func init() {
	modes["callback"] = func() { C.descend(0, 0) }
	modes["nested"] = func() { C.descend(19, 1) }
	modes["wait"] = func() { C.descend(1, 2) }
	modes["thread"] = func() { C.in_thread() }
	modes["burn"] = func() { C.burn() }
}
