// Package mask hides credentials in objects and in text.
package mask

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/llmkube/llmkube/internal/credential"
)

// Hidden stands for a masked value.
const Hidden = "***"

// shortestKnown keeps values such as "1" or "admin" from being hidden inside every other word.
const shortestKnown = 8

// Masker hides values by where they stand, by what they look like, and by
// having seen them stand in such a place elsewhere.
type Masker struct {
	mutex sync.Mutex
	// unread objects are searched at the first use, which an unchanged apply never gets to.
	unread   []*unstructured.Unstructured
	known    map[string]bool
	replacer *strings.Replacer
	texts    map[string]string
}

// New returns a Masker that knows the credentials in some objects.
func New(objects []*unstructured.Unstructured) *Masker {
	return &Masker{unread: slices.Clone(objects), known: map[string]bool{}}
}

// Learn adds the values of a live Secret.
func (m *Masker) Learn(object *unstructured.Unstructured) {
	if object.GetKind() == "Secret" {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.unread = append(m.unread, object)
	}
}

// Object returns a masked copy of an object.
func (m *Masker) Object(object map[string]any) any {
	return walker{hide: func(any) any { return Hidden }, text: m.Text}.object(object)
}

// Text returns a masked text.
func (m *Masker) Text(text string) string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.replacer == nil || len(m.unread) > 0 {
		m.read()
	}
	masked, ok := m.texts[text]
	if !ok {
		masked = byShape(m.replacer.Replace(text))
		m.texts[text] = masked
	}
	return masked
}

func (m *Masker) read() {
	remember := func(value any) any {
		text, _ := value.(string)
		decoded, _ := base64.StdEncoding.DecodeString(text)
		for _, form := range []string{text, string(decoded), base64.StdEncoding.EncodeToString([]byte(text))} {
			if form = strings.TrimSpace(form); len(form) >= shortestKnown {
				m.known[form] = true
			}
		}
		return nil
	}
	for _, object := range m.unread {
		walker{hide: remember, text: func(text string) string { return text }}.object(object.Object)
	}
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }
	for _, value := range slices.SortedFunc(maps.Keys(m.known), longestFirst) {
		pairs = append(pairs, value, Hidden)
	}
	m.unread, m.replacer, m.texts = nil, strings.NewReplacer(pairs...), map[string]string{}
}

var (
	userInfo   = regexp.MustCompile(`://[^/\s@]+@`)
	knownToken = regexp.MustCompile(`\b(hf_[A-Za-z0-9]{8,}|sk-[\w-]{16,}|gh[pousr]_\w{20,}|A[KS]IA[A-Z0-9]{16})|\b(Bearer|Basic) [\w.~+/=-]{8,}`)
	// assignment is NAME=VALUE, NAME: VALUE or --NAME VALUE, in a URL, script or config file.
	assignment = regexp.MustCompile(`([\w.-]+)(["']?[ \t]*=[ \t]*|["']?:[ \t]+|":|[ \t]+)("[^"\n]*"|'[^'\n]*'|[^\s&"',;]+)`)
)

func byShape(text string) string {
	text = knownToken.ReplaceAllString(userInfo.ReplaceAllString(text, "://"+Hidden+"@"), Hidden)
	var masked strings.Builder
	for {
		at := assignment.FindStringSubmatchIndex(text)
		if at == nil {
			return masked.String() + text
		}
		name, separator, value := text[at[2]:at[3]], text[at[4]:at[5]], text[at[6]:at[7]]
		masked.WriteString(text[:at[6]])
		text = text[at[6]:]
		// In prose a word is followed by a space too, so only a flag counts there.
		assigns := strings.TrimSpace(separator) != "" || strings.HasPrefix(name, "-")
		if assigns && credential.IsName(name) && !isReference(strings.Trim(value, `"'`)) {
			masked.WriteString(Hidden)
			text = text[len(value):]
		}
	}
}

var variable = regexp.MustCompile(`^\$([({]|[A-Z_]+($|:))`)

func isReference(value string) bool {
	return value == "" || value[0] == '$' && variable.MatchString(value)
}

// walker copies an object, passing values that stand where credentials do to hide, and other strings to text.
type walker struct {
	hide func(any) any
	text func(string) string
}

func (w walker) object(object map[string]any) map[string]any {
	copied := make(map[string]any, len(object))
	for key, value := range object {
		text, isText := value.(string)
		name, _ := object["name"].(string)
		switch {
		case object["kind"] == "Secret" && (key == "data" || key == "stringData"):
			copied[key] = w.hideAll(value)
		case isText && key == "kubectl.kubernetes.io/last-applied-configuration",
			isText && !isReference(text) && credential.IsName(key),
			isText && !isReference(text) && key == "value" && (credential.IsName(name) || name == "FETCH_QUERY"):
			copied[key] = w.hide(text)
		default:
			copied[key] = w.value(value)
		}
	}
	return copied
}

func (w walker) hideAll(value any) any {
	entries, ok := value.(map[string]any)
	if !ok {
		return w.hide(value)
	}
	hidden := make(map[string]any, len(entries))
	for key, entry := range entries {
		hidden[key] = w.hide(entry)
	}
	return hidden
}

func (w walker) value(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return w.object(value)
	case string:
		return w.text(value)
	case []any:
		items := make([]any, len(value))
		afterFlag := false
		for i, item := range value {
			text, isText := item.(string)
			isFlag := strings.HasPrefix(text, "-")
			if afterFlag && isText && !strings.HasPrefix(text, "--") && !isReference(text) {
				items[i] = w.hide(text) // Some flags take several keys.
				continue
			}
			items[i], afterFlag = w.value(item), isFlag && !strings.Contains(text, "=") && credential.IsName(text)
		}
		return items
	}
	return value
}
