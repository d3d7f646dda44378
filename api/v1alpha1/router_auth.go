package v1alpha1

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// RouterAuth says how clients prove their team.
type RouterAuth struct {
	// A Secret with an entry for each team, named after it, that holds one API key a line.
	APIKeysSecretRef *corev1.LocalObjectReference `json:"apiKeysSecretRef,omitempty"`
	// Tokens of an identity provider.
	JWT *RouterJWT `json:"jwt,omitempty"`
	// If there are any, only these teams may ask.
	Allowlists *[]TeamAllowlist `json:"allowlists,omitempty"` // A slice would make the type incomparable, which it was not.
}

// UnmarshalJSON decodes as if there were no such method.
//
// Deprecated: use json.Unmarshal.
func (a *RouterAuth) UnmarshalJSON(text []byte) error {
	type plain RouterAuth
	return json.Unmarshal(text, (*plain)(a))
}

// RouterJWT says which tokens are valid.
type RouterJWT struct {
	// The provider's name in the log.
	Provider string `json:"provider,omitempty"`
	// What `iss` must be.
	Issuer string `json:"issuer"`
	// Where the issuer publishes its keys.
	JWKSURI string `json:"jwksURI"`
	// The claim that names the team. Dots lead into nested claims.
	TeamClaim string `json:"teamClaim"`
	// One of these must be in `aud`. Default: any will do.
	Audiences []string `json:"audiences,omitempty"`
	// A header that rules see the team in, besides `x-llmkube-team`.
	HeaderKey string `json:"headerKey,omitempty"`
}

// TeamAllowlist admits one team.
type TeamAllowlist struct {
	// As the credential names it.
	Team string `json:"team"`
	// Patterns for the models that it may ask for, with `*` and `?`. Default: all.
	Models []string `json:"models,omitempty"`
}

func (a *RouterAuth) check(report Reporter) {
	const field = "spec.policy.auth"
	if a == nil {
		return
	}
	if a.APIKeysSecretRef == nil && a.JWT == nil {
		report.Error(field, "would let nobody in", "give apiKeysSecretRef or jwt")
	}
	if a.APIKeysSecretRef != nil {
		checkName(report, field+".apiKeysSecretRef.name", a.APIKeysSecretRef.Name)
	}
	if a.JWT != nil {
		checkHTTPURL(report, field+".jwt.jwksURI", a.JWT.JWKSURI)
		if link, err := url.Parse(a.JWT.JWKSURI); err == nil && link.User != nil {
			report.Error(field+".jwt.jwksURI", "holds credentials", "remove them; the keys are public")
		}
	}
	lists := ptr.Deref(a.Allowlists, nil)
	// Whoever removes the last entry means nobody, and would get everybody.
	if a.Allowlists != nil && len(lists) == 0 {
		report.Error(field+".allowlists", "is empty", "name a team, or remove allowlists to let all teams ask")
	}
	for i, list := range lists {
		if list.Models != nil && len(list.Models) == 0 {
			report.Error(fmt.Sprintf("%s.allowlists[%d].models", field, i), "is empty", "remove the team, or remove models to allow it all")
		}
		if slices.ContainsFunc(lists[:i], func(other TeamAllowlist) bool { return other.Team == list.Team }) {
			report.Error(fmt.Sprintf("%s.allowlists[%d].team", field, i), "is listed twice", "join the two")
		}
	}
}

func (c *RouterCORS) check(report Reporter) {
	if c == nil {
		return
	}
	if c.Origins != nil && len(c.Origins) == 0 {
		report.Error("spec.policy.cors.origins", "is empty", "name an origin, or remove cors")
	}
	for i, origin := range c.Origins {
		link, err := url.Parse(strings.Replace(origin, "*", "0", 1))
		bare := err == nil && link.Host != "" && strings.EqualFold(link.Scheme+"://"+link.Host, link.String())
		switch field := fmt.Sprintf("spec.policy.cors.origins[%d]", i); {
		case origin == "*":
		case !bare || strings.Count(origin, "*") > 1:
			report.Error(field, "is not an origin", "write it like https://chat.example.com, with no path")
		case strings.Contains(origin, "*") && !strings.Contains(origin, "*.") && !strings.HasSuffix(origin, ":*"):
			report.Error(field, "would also admit other people's domains", "let * stand for subdomains or the port, as in https://*.example.com")
		case link.Scheme == "https" && link.Port() == "443", link.Scheme == "http" && link.Port() == "80":
			report.Error(field, "names the default port, which browsers leave out", "remove the port")
		}
	}
}
