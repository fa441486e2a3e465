// Dies in the way that its argument names.
package main

import "os"

type failure struct{}

func (failure) Error() string { return "an error's text" }

func main() {
	var numbers []int
	var pointer *int
	switch os.Args[1] {
	case "text":
		panic("no such luck: " + os.Args[1])
	case "error":
		panic(failure{})
	case "index":
		println(numbers[len(os.Args)])
	case "nil":
		println(*pointer)
	case "other":
		panic(struct{ a, b int }{1, 2})
	}
	select {}
}
