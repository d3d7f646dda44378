package downloader

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	pytorchWeights = regexp.MustCompile(`^(pytorch_model|adapter_model|diffusion_pytorch_model).*\.bin$|^consolidated.*\.pth?$`)
	foreignWeights = regexp.MustCompile(`\.(h5|msgpack|ot|onnx|onnx_data|tflite)$`)
	foreignFolder  = regexp.MustCompile(`^(original|onnx|openvino|coreml|metal)/`)
)

// OneFormat returns the files of a whole folder, less further copies of its weights. format is the Model's.
//
// It keeps all that it does not know for a copy: another .pt may be a part of the model, and a subfolder
// may have its weights in one format only. script/list.sh does the same in pods.
func OneFormat(files []string, format string) []string {
	type weights struct{ dir, kind string }
	holds := map[weights]bool{}
	for _, file := range files {
		if !strings.HasSuffix(file, ".json") {
			holds[weights{path.Dir(file), kindOf(file)}] = true
		}
	}
	best := "safetensors"
	if holds[weights{".", "pytorch"}] && (format == "pytorch" || !holds[weights{".", best}]) {
		best = "pytorch"
	}
	if format == "custom" || !holds[weights{".", best}] {
		return files
	}
	// A Model that states no format is called GGUF, and llama.cpp can load nothing else.
	wantsGGUF := format == "gguf" || format == ""
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		kind := kindOf(file)
		rival := (kind == "safetensors" || kind == "pytorch") && kind != best && holds[weights{path.Dir(file), best}]
		return rival || kind == "foreign" || kind == "gguf" && !wantsGGUF || foreignFolder.MatchString(file)
	})
}

// kindOf names the format of a file of weights, or of their index. It is empty for any other file.
func kindOf(file string) string {
	switch name := strings.TrimSuffix(path.Base(file), ".index.json"); {
	case strings.HasSuffix(name, ".safetensors"):
		return "safetensors"
	case pytorchWeights.MatchString(name):
		return "pytorch"
	case strings.HasSuffix(name, ".gguf"):
		return "gguf"
	case foreignWeights.MatchString(name):
		return "foreign"
	}
	return ""
}
