// Command dist packages llmkube. `make dist` and `make image` run it from the root of the repository.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

var (
	version   = flag.String("version", "devel", "version to build in")
	platforms = flag.String("platforms", "", "OS/ARCH pairs, separated by spaces")
	out       = flag.String("out", "dist", "folder for the results")
	image     = flag.String("image", "", "build the container image of this name, in place of archives")
	push      = flag.Bool("push", false, "push the image, in place of writing it as a tarball")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	build := buildArchives
	if *image != "" {
		build = buildImage
	}
	if err := errors.Join(os.MkdirAll(*out, 0o755), build(strings.Fields(*platforms))); err != nil {
		log.Fatal(err)
	}
}

// compile returns the path of a static binary for OS/ARCH.
func compile(platform string) (string, error) {
	system, architecture, _ := strings.Cut(platform, "/")
	binary := filepath.Join(*out, system+"_"+architecture, "llmkube")
	command := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.release="+*version, "-o", binary, "./cmd/llmkube")
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture)
	command.Stderr = os.Stderr
	return binary, command.Run()
}

// entry is a file of an archive, or with a name that ends in a slash a folder.
type entry struct {
	name    string
	mode    int64
	content []byte
}

// pack holds no times or owners, so that the same source gives the same bytes.
func pack(entries ...entry) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipper.Close())
	return packed.Bytes(), err
}

func commonEntries() ([]entry, error) {
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return nil, err
	}
	native, err := compile(runtime.GOOS + "/" + runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	entries := []entry{{"LICENSE", 0o644, licence}}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		script, err := exec.Command(native, "completion", shell).Output()
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{"completions/llmkube." + shell, 0o644, script})
	}
	return entries, nil
}

func buildArchives(platforms []string) error {
	common, err := commonEntries()
	if err != nil {
		return err
	}
	var checksums bytes.Buffer
	for _, platform := range platforms {
		program, err := compileAndRead(platform)
		if err != nil {
			return err
		}
		archive, err := pack(append([]entry{{"llmkube", 0o755, program}}, common...)...)
		name := "llmkube_" + strings.ReplaceAll(platform, "/", "_") + ".tar.gz"
		if err := errors.Join(err, os.WriteFile(filepath.Join(*out, name), archive, 0o644)); err != nil {
			return err
		}
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(*out, name))
	}
	return os.WriteFile(filepath.Join(*out, "checksums.txt"), checksums.Bytes(), 0o644)
}

func compileAndRead(platform string) ([]byte, error) {
	binary, err := compile(platform)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
