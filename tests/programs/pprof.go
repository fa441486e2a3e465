// pprof with its own choice of tools, which `go tool pprof` replaces with a reader built into Go.
package main

import (
	"log"

	"github.com/google/pprof/driver"
)

func main() {
	if err := driver.PProf(&driver.Options{}); err != nil {
		log.Fatal(err)
	}
}
