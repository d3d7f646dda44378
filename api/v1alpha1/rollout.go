package v1alpha1

import (
	"fmt"
	"regexp"
)

// The values of onFailure.
const (
	OnFailureRollback = "Rollback"
	OnFailureKeep     = "Keep"
)

// RolloutCheck is a request that each new pod must answer well.
type RolloutCheck struct {
	// The user's message, or the text to embed or rank.
	Prompt string `json:"prompt"`
	// A regular expression (RE2) that the answer must match; with `toolCall`, the call's arguments as JSON.
	Expect string `json:"expect,omitempty"`
	// A tool that is offered, and that the answer must call.
	ToolCall *ToolCall `json:"toolCall,omitempty"`
	// The number of dimensions that the embedding must have.
	// +kubebuilder:validation:Minimum=1
	EmbeddingSize *int32 `json:"embeddingSize,omitempty"`
	// The speed that the best of three answers must reach, the time for the prompt included.
	// +kubebuilder:validation:Minimum=1
	MinTokensPerSecond *int32 `json:"minTokensPerSecond,omitempty"`
	// The longest answer. Default 512, and 128 where speed is measured.
	// +kubebuilder:validation:Minimum=1
	MaxTokens *int32 `json:"maxTokens,omitempty"`
	// The model to ask for. Default: the first that the server lists.
	Model string `json:"model,omitempty"`
}

// ToolCall describes a function that a model must call.
type ToolCall struct {
	// Its name.
	Name string `json:"name"`
	// What it does, as the model is told.
	Description string `json:"description,omitempty"`
	// The names of its arguments, which are text. The call must have them all.
	Arguments []string `json:"arguments,omitempty"`
	// The request's `tool_choice`. Default `auto`, as most clients send.
	// +kubebuilder:validation:Enum=auto;required
	Choice string `json:"choice,omitempty"`
}

// RolloutConfig holds the defaults of `rolloutPolicy`.
type RolloutConfig struct {
	// What happens when a new pod fails, for services that do not say.
	// +kubebuilder:validation:Enum=Rollback;Keep
	OnFailure string `json:"onFailure,omitempty"`
}

// Proof says what a service's new pods must show, and what follows if they do not.
// +kubebuilder:object:generate=false
type Proof struct {
	// OnFailure is empty where the command line decides.
	OnFailure           string `json:"onFailure,omitempty"`
	ReadyTimeoutSeconds int32  `json:"readyTimeoutSeconds,omitempty"`
	// Mode is the service's, and Path where the checks are sent.
	Mode   string         `json:"mode,omitempty"`
	Path   string         `json:"path,omitempty"`
	Checks []RolloutCheck `json:"checks,omitempty"`
}

var toolName = regexp.MustCompile(`^[\w-]{1,64}$`)

func (p *RolloutPolicy) check(report Reporter, mode string) {
	if p == nil || p.Checks == nil {
		return
	}
	const mostChecks = 20
	if len(*p.Checks) > mostChecks {
		report.Error("spec.rolloutPolicy.checks", fmt.Sprint("has more than ", mostChecks, " entries"), "keep the most telling")
		return
	}
	for i, check := range *p.Checks {
		check.check(report, fmt.Sprintf("spec.rolloutPolicy.checks[%d].", i), mode)
	}
}

func (c RolloutCheck) check(report Reporter, field, mode string) {
	const longestPrompt = 8 << 10
	if len(c.Prompt) > longestPrompt {
		report.Error(field+"prompt", "is longer than 8 KiB", "shorten it")
	}
	if _, err := regexp.Compile(c.Expect); err != nil {
		report.Error(field+"expect", "is no regular expression: "+err.Error(), "use RE2's syntax, in single quotes")
	} else if backspace.MatchString(c.Expect) {
		report.Error(field+"expect", `holds a backspace, which is how YAML reads \b in double quotes`, "use single quotes")
	}
	if c.ToolCall != nil && !toolName.MatchString(c.ToolCall.Name) {
		report.Error(field+"toolCall.name", "cannot name a tool", "use up to 64 letters, digits, dashes and underscores")
	}
	needs := func(name string, set, possible bool, neededMode string) {
		if set && !possible {
			report.Error(field+name, "needs mode: "+neededMode, "remove it, or set spec.mode")
		}
	}
	chat := mode == "" || mode == "chat"
	needs("expect", c.Expect != "", chat, "chat")
	needs("toolCall", c.ToolCall != nil, chat, "chat")
	needs("minTokensPerSecond", c.MinTokensPerSecond != nil, chat, "chat")
	needs("maxTokens", c.MaxTokens != nil, chat, "chat")
	needs("embeddingSize", c.EmbeddingSize != nil, mode == "embedding", "embedding")
}

var backspace = regexp.MustCompile(`\x08`)
