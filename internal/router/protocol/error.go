package protocol

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// Error is an answer that is none, in whichever dialect the client speaks.
type Error struct {
	Status        int
	Code, Message string
	// Header is sent with it, and may be nil.
	Header http.Header
	// theirs holds the fields of a backend's own error, which are any that it likes.
	theirs map[string]json.RawMessage
}

// NewError returns one of the router's own.
func NewError(status int, code, message string) *Error {
	return &Error{Status: status, Code: code, Message: message}
}

func (e *Error) Error() string { return e.Message }

// RetryAfter adds when to ask again.
func (e *Error) RetryAfter(wait time.Duration) *Error {
	e.Header = http.Header{"Retry-After": {strconv.Itoa(int((wait + time.Second - 1) / time.Second))}}
	return e
}

var keptHeaders = []string{"Request-Id", "Retry-After", "Retry-After-Ms", "X-Request-Id"}

// KeepHeaders copies those of a backend's headers that are meant for its client.
func KeepHeaders(to, from http.Header) {
	for _, name := range keptHeaders {
		if values := from[name]; values != nil {
			to[name] = values
		}
	}
}

// ParseError restates a backend's refusal. What is no known JSON gets a plain message.
func ParseError(status int, header http.Header, text []byte) *Error {
	e := &Error{Status: status, Header: http.Header{}}
	KeepHeaders(e.Header, header)
	root := gjson.ParseBytes(text)
	if !json.Valid(text) {
		root = gjson.Result{}
	}
	inner := root.Get("error")
	if inner.IsObject() {
		_ = json.Unmarshal([]byte(inner.Raw), &e.theirs) // It is a valid object.
	} else if kind := cmp.Or(root.Get("error_type").Str, root.Get("type").Str); kind != "" {
		e.theirs = map[string]json.RawMessage{"type": quote(kind)}
	}
	e.Message = cmp.Or(inner.Get("message").Str, inner.Str, root.Get("message").Str, root.Get("detail").Str, http.StatusText(status))
	e.Code = cmp.Or(inner.Get("code").Str, "backend_error")
	return e
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return quoted
}

// anthropicTypes are all that its clients know.
var anthropicTypes = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error",
	http.StatusNotFound: "not_found_error", http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests: "rate_limit_error", http.StatusGatewayTimeout: "timeout_error",
	http.StatusServiceUnavailable: "overloaded_error", 529: "overloaded_error",
}

func (e *Error) kind(dialect Dialect) string {
	switch serverSide := e.Status >= http.StatusInternalServerError; {
	case dialect == Anthropic && serverSide:
		return cmp.Or(anthropicTypes[e.Status], "api_error")
	case dialect == Anthropic:
		return cmp.Or(anthropicTypes[e.Status], "invalid_request_error")
	case serverSide:
		return "server_error"
	case e.Status == http.StatusTooManyRequests:
		return "rate_limit_error"
	}
	return "invalid_request_error"
}

func (e *Error) json(dialect Dialect, asEvent bool) []byte {
	inner := map[string]json.RawMessage{"type": quote(e.kind(dialect))}
	if dialect != Anthropic {
		inner["param"] = json.RawMessage("null")
	}
	for name, value := range e.theirs {
		if name != "type" || dialect != Anthropic && value[0] == '"' {
			inner[name] = value
		}
	}
	inner["message"], inner["code"] = quote(e.Message), quote(e.Code)
	body := struct {
		Type      string                     `json:"type,omitempty"`
		Code      string                     `json:"code,omitempty"`
		Message   string                     `json:"message,omitempty"`
		Error     map[string]json.RawMessage `json:"error"`
		RequestID string                     `json:"request_id,omitempty"`
	}{Error: inner}
	if dialect == Anthropic {
		body.Type, body.RequestID = "error", e.Header.Get("Request-Id")
	} else if dialect == Responses && asEvent {
		body.Type, body.Code, body.Message = "error", e.Code, e.Message
	}
	text, _ := json.Marshal(body) // Its parts are valid.
	return text
}

// Write answers a request. The client may be gone.
func (e *Error) Write(w http.ResponseWriter, dialect Dialect) {
	for name, values := range e.Header {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.Status)
	_, _ = w.Write(e.json(dialect, false))
}

// Event ends a stream.
func (e *Error) Event(dialect Dialect) []byte {
	event := slices.Concat([]byte("data: "), e.json(dialect, true), []byte("\n\n"))
	if dialect == OpenAI {
		return event
	}
	return append([]byte("event: error\n"), event...)
}
