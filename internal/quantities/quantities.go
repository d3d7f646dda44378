// Package quantities reads amounts that users wrote.
package quantities

import (
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// hugeExponent would keep the quantity parser busy for minutes.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// Parse returns a quantity in its canonical form, and false for text that is none or is absurdly large.
func Parse(text string) (resource.Quantity, bool) {
	if len(text) > 32 || hugeExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	// A parsed quantity remembers its spelling, which is not always the canonical one.
	quantity.Add(resource.Quantity{})
	return quantity, err == nil
}
