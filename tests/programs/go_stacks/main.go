// Dies, waits or keeps busy in each of the places where Go's stacks are unusual.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
)

var sink int
var huge = 1 << 46
var modes = map[string]func(){}

//go:noinline
func faultsFirst(p *int) int {
	return *p
}

//go:noinline
func faultsLater(p *int) {
	sink = 2
	*p = 7
}

//go:noinline
func faultsInFrame(p *int) {
	sink = recurse(1)
	*p = 7
	sink = recurse(2)
}

//go:noinline
func recurse(n int) int {
	var pad [40]int
	pad[n%40] = n
	if n == 0 {
		return 0
	}
	return recurse(n-1) + pad[7]
}

//go:noinline
func overflows() {
	debug.SetMaxStack(8 << 10)
	sink = recurse(1000)
}

//go:noinline
func exhausts() {
	syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: 1 << 40, Max: 1 << 40})
	sink = len(make([]byte, huge))
}

//go:noinline
func spins() {
	for {
		sink++
	}
}

//go:noinline
func walksItself() {
	pcs := make([]uintptr, 32)
	for i := 0; i < 400000; i++ {
		runtime.Callers(0, pcs)
	}
}

//go:noinline
func readsClock() {
	for i := 0; i < 3000000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func grows() {
	for i := 0; i < 3000; i++ {
		done := make(chan int)
		go func() { done <- recurse(80) }()
		<-done
	}
}

func main() {
	modes["first"] = func() { sink = faultsFirst(nil) }
	modes["later"] = func() { faultsLater(nil) }
	modes["frame"] = func() { faultsInFrame(nil) }
	modes["overflow"] = overflows
	modes["exhaust"] = exhausts
	modes["spin"] = spins
	modes["walk"] = walksItself
	modes["clock"] = readsClock
	modes["grow"] = grows
	modes[os.Args[1]]()
}
