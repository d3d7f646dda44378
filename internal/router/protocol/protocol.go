// Package protocol knows the APIs that clients speak: their requests, answers, events and errors.
package protocol

// Dialect is a family of APIs that share the shape of errors, events and usage.
type Dialect int

// The dialects.
const (
	OpenAI Dialect = iota
	Responses
	Anthropic
)

// API is one route.
type API struct {
	Path    string
	Dialect Dialect
	// Optional is set if some servers lack it, and Free if it uses no tokens.
	Optional, Free bool
	// CountsOnRequest is set if a stream reports its usage only when asked to.
	CountsOnRequest bool
}

// ChatPath is the one that every provider has.
const ChatPath = "/v1/chat/completions"

// APIs lists all that is passed on to a backend.
var APIs = []*API{
	{Path: ChatPath, CountsOnRequest: true},
	{Path: "/v1/completions", CountsOnRequest: true},
	{Path: "/v1/embeddings"},
	{Path: "/v1/rerank"},
	{Path: "/v1/responses", Dialect: Responses, Optional: true},
	{Path: "/v1/messages", Dialect: Anthropic, Optional: true},
	{Path: "/v1/messages/count_tokens", Dialect: Anthropic, Optional: true, Free: true},
}

// SpokenBy reports whether a provider may have an API. That of a service is "".
func (a *API) SpokenBy(provider string) bool {
	switch provider {
	case "anthropic":
		return a.Dialect == Anthropic || a.Path == ChatPath
	case "openai":
		return a.Dialect != Anthropic
	}
	return true
}
