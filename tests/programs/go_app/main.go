// A program with nested inlined calls. It prints what Go's runtime says of each address given.
package main

import (
	"bufio"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strconv"
)

func leaf(x int) int { return x*x + len(os.Args) }

func middle(x int) int { return leaf(x) ^ leaf(x+3) }

//go:noinline
func outer(x int) int { return middle(x) + 1 }

// Addresses count from main.outer, which takes the load address out of them.
func main() {
	base := reflect.ValueOf(outer).Pointer()
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		distance, _ := strconv.ParseInt(in.Text(), 10, 64)
		pc := base + uintptr(distance)
		function := runtime.FuncForPC(pc)
		file, line := function.FileLine(pc)
		fmt.Fprintf(out, "%s\t%s\t%d\n", function.Name(), file, line)
	}
}
