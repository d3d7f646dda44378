package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func buildImage(platforms []string) error {
	tag, err := name.NewTag(*image)
	if err != nil {
		return err
	}
	if !*push && len(platforms) != 1 {
		return errors.New("a tarball holds one platform; push the image to have several")
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, platform := range platforms {
		system, architecture, _ := strings.Cut(platform, "/")
		built, err := imageFor(system, architecture)
		if err != nil {
			return err
		}
		if !*push {
			file := filepath.Join(*out, "llmkube-image.tar")
			fmt.Println(file)
			return tarball.WriteToFile(file, tag, built)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: system, Architecture: architecture}}})
	}
	digest, err := index.Digest()
	if err := errors.Join(err, remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))); err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return nil
}

// imageFor returns an image that holds the binary and nothing else to run.
func imageFor(system, architecture string) (v1.Image, error) {
	program, err := compileAndRead(system + "/" + architecture)
	if err != nil {
		return nil, err
	}
	files, err := pack(
		entry{"etc/", 0o755, nil}, entry{"etc/passwd", 0o644, []byte("llmkube:x:65532:65532::/tmp:/sbin/nologin\n")},
		entry{"tmp/", 0o1777, nil}, entry{"bin/", 0o755, nil}, entry{"bin/llmkube", 0o755, program},
	)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil })
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: system, Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/bin/llmkube"}, User: "65532:65532", Env: []string{"PATH=/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
