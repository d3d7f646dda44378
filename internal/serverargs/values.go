package serverargs

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func isOn(value string) bool { return slices.Contains([]string{"on", "enabled", "true", "1"}, value) }

// IsOff reports whether llama-server reads a value as "off".
func IsOff(value string) bool {
	return slices.Contains([]string{"off", "disabled", "false", "0"}, value)
}

var leadingInteger = regexp.MustCompile(`^[ \t-\r]*([-+]?\d+)`)

// LlamaInt reads a number as llama-server does, which ignores all that follows the digits: 32k is 32.
func LlamaInt(value string) (int64, bool) {
	match := leadingInteger.FindStringSubmatch(value)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseInt(match[1], 10, 32)
	return number, err == nil
}

var tokenUnits = map[string]float64{"": 1, "k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20}

// VLLMTokens reads a length as vLLM does, where k is 1000 and K is 1024. It is 0 for "auto".
func VLLMTokens(value string) int64 {
	digits := strings.TrimRight(value, "kKmM")
	number, _ := strconv.ParseFloat(digits, 64)
	if tokens := number * tokenUnits[value[len(digits):]]; tokens > 0 {
		return int64(min(tokens, 1<<30))
	}
	return 0
}
