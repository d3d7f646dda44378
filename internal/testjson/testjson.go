// Package testjson damages JSON documents, for tests of what reads them.
package testjson

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// None of these is an address, so a damaged document leads nowhere.
var replacements = []any{
	nil, true, 0, -1, 0.5, 1<<31 - 1, 1 << 62, "", " ", "x", "..", "-1s", "0s", "0", "-1", "NaN", "1e999999999", "8Ei",
	strings.Repeat("*", 5000), []any{}, []any{nil}, []any{""}, []any{map[string]any{}}, map[string]any{},
}

// Damage returns a valid document with one or two values replaced or keys misspelt, or else cut short.
func Damage(random *rand.Rand, document string) string {
	if random.IntN(50) == 0 {
		return document[:random.IntN(len(document))]
	}
	for range 1 + random.IntN(2) {
		root := []any{nil}
		if err := json.Unmarshal([]byte(document), &root[0]); err != nil {
			panic(err)
		}
		places := placesIn(root)
		places[random.IntN(len(places))](replacements[random.IntN(len(replacements))], random.IntN(8) == 0)
		text, _ := json.Marshal(root[0]) // It holds only what JSON can.
		document = string(text)
	}
	return document
}

// place replaces one value, or misspells its key if it has one.
type place func(value any, misspell bool)

func placesIn(node any) (places []place) {
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			places = append(places, func(value any, _ bool) { node[i] = value })
			places = append(places, placesIn(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			places = append(places, func(value any, misspell bool) {
				if misspell {
					node[key+"x"] = node[key]
					delete(node, key)
				} else {
					node[key] = value
				}
			})
			places = append(places, placesIn(node[key])...)
		}
	}
	return places
}
