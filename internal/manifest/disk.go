package manifest

import (
	"errors"
	"os"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/filesys"
)

var errSpecialFile = errors.New("is a pipe, socket or device, which might never end")

// Disk returns the file system of some options. It opens a special file only if they name it, as in -f <(command).
func Disk(options Options) filesys.FileSystem {
	return disk{filesys.MakeFsOnDisk(), append([]string{options.Config}, options.Files...)}
}

type disk struct {
	filesys.FileSystem
	named []string
}

func (d disk) Open(name string) (filesys.File, error) {
	info, err := os.Stat(name)
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() && !slices.Contains(d.named, name) {
		return nil, errSpecialFile
	}
	return d.FileSystem.Open(name)
}
