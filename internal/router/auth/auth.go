// Package auth tells which team a request is of, and what that may ask for.
package auth

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/health"
	"github.com/llmkube/llmkube/internal/router/glob"
	"github.com/llmkube/llmkube/internal/router/protocol"
)

// Gate checks the credentials of one router.
type Gate struct {
	// Either may be nil.
	keys   *keys
	tokens *tokens
	// allowed is nil without allowlists.
	allowed map[string]*regexp.Regexp
}

// Client is who has asked. Its zero value may ask for anything.
type Client struct {
	Team   string
	models *regexp.Regexp
}

// IsLimited reports whether there is any model that it may not ask for.
func (c Client) IsLimited() bool { return c.models != nil }

// May reports whether the client may ask for a model.
func (c Client) May(model string) bool { return c.models == nil || c.models.MatchString(model) }

// New returns the Gate of a valid spec. keyFolder holds the entries of its Secret.
func New(spec *v1alpha1.RouterAuth, keyFolder string, checks *health.Checks) *Gate {
	g := &Gate{}
	if spec.APIKeysSecretRef != nil {
		g.keys = &keys{folder: keyFolder, readable: checks.Condition("the API keys")}
		g.keys.read()
	}
	if spec.JWT != nil {
		g.tokens = newTokens(spec.JWT, checks)
	}
	lists := ptr.Deref(spec.Allowlists, nil)
	if len(lists) > 0 {
		g.allowed = map[string]*regexp.Regexp{}
	}
	for _, list := range lists {
		g.allowed[list.Team] = glob.Compile(list.Models)
	}
	return g
}

// Loops returns what must run beside the requests, by name.
func (g *Gate) Loops() map[string]func(context.Context) {
	loops := map[string]func(context.Context){}
	if g.keys != nil {
		loops["the API keys"] = g.keys.run
	}
	if g.tokens != nil {
		loops["the issuer's keys"] = g.tokens.run
	}
	return loops
}

var errUnknownKey = errors.New("the API key is not valid")

// Admit reads only headers. Its errors repeat no credential.
func (g *Gate) Admit(ctx context.Context, header http.Header) (Client, *protocol.Error) {
	cause := errors.New("send a credential as Authorization: Bearer, or as x-api-key")
	scheme, bearer, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	// Some clients fill both, one with a placeholder.
	for _, credential := range []string{header.Get("X-Api-Key"), strings.TrimSpace(bearer)} {
		if credential == "" {
			continue
		}
		var team string
		if team, cause = g.teamOf(ctx, credential); cause == nil {
			return g.clientOf(team)
		}
	}
	if errors.Is(cause, errNoIssuer) {
		return Client{}, protocol.NewError(http.StatusServiceUnavailable, "issuer_unavailable", cause.Error()).RetryAfter(refetchInterval)
	}
	refusal := protocol.NewError(http.StatusUnauthorized, "invalid_api_key", cause.Error())
	refusal.Header = http.Header{"Www-Authenticate": {"Bearer"}}
	return Client{}, refusal
}

func (g *Gate) teamOf(ctx context.Context, credential string) (string, error) {
	if g.keys != nil {
		if team := g.keys.teamOf(credential); team != "" {
			return team, nil
		}
	}
	if g.tokens != nil && (g.keys == nil || strings.Count(credential, ".") == 2) {
		return g.tokens.teamOf(ctx, credential)
	}
	return "", errUnknownKey
}

func (g *Gate) clientOf(team string) (Client, *protocol.Error) {
	models, listed := g.allowed[team]
	if g.allowed != nil && !listed {
		return Client{Team: team}, protocol.NewError(http.StatusForbidden, "team_not_allowed", "the team "+team+" is in no allowlist")
	}
	return Client{team, models}, nil
}
