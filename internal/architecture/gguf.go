// Package architecture reads the facts of a model from the headers of its files.
package architecture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	gguf "github.com/gpustack/gguf-parser-go"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// maxHeaderBytes is well above the largest vocabularies.
const maxHeaderBytes = 24 << 20

// Opener reads a part of one of a model's files.
type Opener func(file string, offset, length int64) (io.ReadCloser, error)

// Read returns the facts of a model with some files, the first being the one loaded.
// It returns nil, and no error, for weights that describe themselves in no known way.
func Read(files []v1alpha1.LockedFile, isGGUF bool, open Opener) (*v1alpha1.Architecture, error) {
	if first := files[0].Path; isGGUF {
		return readGGUF(files[:min(len(files), len(v1alpha1.Shards(first)))], open)
	}
	return readConfig(files, open)
}

// Local opens the files of a folder.
func Local(dir string) Opener {
	return func(file string, offset, _ int64) (io.ReadCloser, error) {
		opened, err := os.Open(dir + "/" + file)
		if err == nil {
			_, err = opened.Seek(offset, io.SeekStart)
		}
		return opened, err
	}
}

func readGGUF(shards []v1alpha1.LockedFile, open Opener) (*v1alpha1.Architecture, error) {
	var facts *v1alpha1.Architecture
	for _, shard := range shards {
		header, err := readHeader(shard, open)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shard.Path, err)
		}
		if facts == nil {
			facts = describe(header.Header.MetadataKV)
		}
		for _, tensor := range header.TensorInfos {
			bytes := int64(tensor.Bytes())
			switch facts.Bytes += bytes; {
			case tensor.Name == "token_embd.weight":
				facts.InputBytes = bytes
			case tensor.Name == "output.weight":
				facts.OutputBytes = bytes
			case strings.Contains(tensor.Name, "_exps."):
				facts.ExpertBytes += bytes
			}
		}
	}
	return facts, checkBounds(facts)
}

// readHeader shows the parser ever longer beginnings of a file. It never sees more than
// the limit, so that no count in a header can cost more time or memory than that.
func readHeader(file v1alpha1.LockedFile, open Opener) (*gguf.GGUFFile, error) {
	scratch, err := os.CreateTemp("", "llmkube-header-*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(scratch.Name())
	defer scratch.Close()
	var have int64
	for _, want := range []int64{64 << 10, 2 << 20, 8 << 20, 16 << 20, maxHeaderBytes} {
		want = min(want, file.Size)
		if err := copyPart(scratch, open, file.Path, have, want-have); err != nil {
			return nil, err
		}
		magic := make([]byte, 4)
		if _, _ = scratch.ReadAt(magic, 0); string(magic) != "GGUF" {
			return nil, errors.New("is not a GGUF file")
		}
		have = want
		var header *gguf.GGUFFile
		// This complaint comes only after a whole header. A sparse tail then stands in for the tensors.
		if header, err = parse(scratch.Name()); err != nil && strings.HasPrefix(err.Error(), "tensor data needs") {
			if header, err = nil, scratch.Truncate(file.Size); err == nil {
				header, err = parse(scratch.Name())
			}
			if err != nil {
				return nil, errors.New("is shorter than its header says: it is truncated")
			}
		}
		if err == nil && (header.TensorDataStartOffset <= file.Size || len(header.TensorInfos) == 0) {
			return header, nil
		} else if have == file.Size {
			break
		}
	}
	return nil, fmt.Errorf("has a header that is truncated, damaged or over %d MiB (%.200s)", maxHeaderBytes>>20, fmt.Sprint(err))
}

func copyPart(to io.Writer, open Opener, file string, offset, length int64) error {
	if length == 0 {
		return nil
	}
	part, err := open(file, offset, length)
	if err != nil {
		return err
	}
	defer part.Close()
	_, err = io.CopyN(to, part, length)
	return err
}

func parse(file string) (header *gguf.GGUFFile, err error) {
	defer func() {
		if cause := recover(); cause != nil { // The library panics on tensor types that it does not know.
			err = fmt.Errorf("%v", cause)
		}
	}()
	return gguf.ParseGGUFFile(file, gguf.SkipLargeMetadata(), gguf.UseMMap(), gguf.UseMetadataReadBudget(64<<20))
}

// poolings are llama.cpp's names for the values of pooling_type.
var poolings = map[uint32]string{0: "none", 1: "mean", 2: "cls", 3: "last", 4: "rank"}

func describe(metadata gguf.GGUFMetadataKVs) *v1alpha1.Architecture {
	facts := &v1alpha1.Architecture{Name: "unknown"}
	if entry, ok := metadata.Get("general.architecture"); ok && entry.ValueType == gguf.GGUFMetadataValueTypeString {
		facts.Name = fmt.Sprintf("%.64s", entry.ValueString())
	}
	number := func(key string) int64 {
		entry, ok := metadata.Get(facts.Name + "." + key)
		switch {
		case !ok:
		case entry.ValueType == gguf.GGUFMetadataValueTypeArray || entry.ValueType == gguf.GGUFMetadataValueTypeString || entry.ValueType == gguf.GGUFMetadataValueTypeBool:
			facts.Unusual = key + " differs by layer"
		default:
			return gguf.ValueNumeric[int64](entry)
		}
		return 0
	}
	facts.Layers, facts.Width, facts.Hidden, facts.Context = number("block_count"), number("embedding_length"), number("feed_forward_length"), number("context_length")
	facts.Heads = number("attention.head_count")
	facts.KVHeads = cmp.Or(number("attention.head_count_kv"), facts.Heads)
	facts.KeyLength = cmp.Or(number("attention.key_length"), facts.Width/max(facts.Heads, 1))
	facts.ValueLength = cmp.Or(number("attention.value_length"), facts.Width/max(facts.Heads, 1))
	facts.SlidingWindow, facts.Experts, facts.ExpertsUsed = number("attention.sliding_window"), number("expert_count"), number("expert_used_count")
	facts.ExpertHidden = number("expert_feed_forward_length")
	if entry, ok := metadata.Get(facts.Name + ".pooling_type"); ok && entry.ValueType == gguf.GGUFMetadataValueTypeUint32 {
		facts.Pooling = poolings[entry.ValueUint32()]
	}
	if entry, ok := metadata.Get("tokenizer.ggml.tokens"); ok && entry.ValueType == gguf.GGUFMetadataValueTypeArray {
		facts.Vocabulary = int64(entry.ValueArray().Len)
	}
	for _, key := range []string{"attention.kv_lora_rank", "ssm.state_size", "attention.sliding_window_pattern", "attention.shared_kv_layers"} {
		if _, ok := metadata.Get(facts.Name + "." + key); ok {
			facts.Unusual = key
		}
	}
	return facts
}

func checkBounds(facts *v1alpha1.Architecture) error {
	if !Plausible(facts) {
		return errors.New("the header states sizes that no model has")
	}
	return nil
}

// Plausible reports whether facts are small enough that sums and products of them stay exact.
func Plausible(facts *v1alpha1.Architecture) bool {
	within := func(limit int64, values ...int64) bool { return slices.Min(values) >= 0 && slices.Max(values) <= limit }
	return within(1<<12, facts.Layers, facts.Heads, facts.KVHeads, facts.Experts, facts.ExpertsUsed) && within(1<<14, facts.KeyLength, facts.ValueLength) &&
		within(1<<22, facts.Width, facts.Hidden, facts.ExpertHidden, facts.Vocabulary) && within(1<<30, facts.Context, facts.SlidingWindow) &&
		within(1<<46, facts.Bytes, facts.InputBytes, facts.OutputBytes, facts.ExpertBytes)
}
