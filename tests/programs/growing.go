// Goroutines that grow their stacks and make garbage, so that much time is on the threads' own stacks.
package main

import "sync"

var sink [][]byte

//go:noinline
func descend(levels int) int {
	var locals [400]int
	if levels == 0 {
		return len(make([]byte, 40000+len(sink)))
	}
	locals[levels%100] = descend(levels - 1)
	return locals[7]
}

func main() {
	for i := 0; i < 4000; i++ {
		var group sync.WaitGroup
		group.Add(1)
		go func() {
			descend(100)
			group.Done()
		}()
		group.Wait()
	}
}
