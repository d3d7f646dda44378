// Command typecheck checks packages for another system, from source. That takes a tenth of the time of building for it.
//
// usage: typecheck GOOS GOARCH PACKAGE...
package main

import (
	"log"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: typecheck GOOS GOARCH PACKAGE...")
	}
	env := append(os.Environ(), "GOOS="+os.Args[1], "GOARCH="+os.Args[2], "CGO_ENABLED=0")
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadAllSyntax, Env: env}, os.Args[3:]...)
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
}
