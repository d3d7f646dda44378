package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/health"
)

const (
	// The issuer's keys are fetched at the first pace, and for a token that names an unknown one at most at the second.
	refreshInterval, refetchInterval = 5 * time.Minute, 5 * time.Second
	fetchTimeout                     = 5 * time.Second
	clockSkew                        = 30 * time.Second
)

var errNoIssuer = errors.New("the keys of the token's issuer cannot be fetched")

// tokens checks the JWTs of one issuer.
type tokens struct {
	spec    *v1alpha1.RouterJWT
	parser  *jwt.Parser
	fetched *health.Condition
	// keys may be read once ready is closed.
	keys  keyfunc.Keyfunc
	ready chan struct{}
}

func newTokens(spec *v1alpha1.RouterJWT, checks *health.Checks) *tokens {
	options := []jwt.ParserOption{
		// With a shared secret, whoever can read the published keys could sign.
		jwt.WithValidMethods([]string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}),
		jwt.WithIssuer(spec.Issuer), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew),
	}
	if len(spec.Audiences) > 0 {
		options = append(options, jwt.WithAudience(spec.Audiences...))
	}
	name := "the keys of " + cmp.Or(spec.Provider, spec.Issuer)
	return &tokens{spec: spec, parser: jwt.NewParser(options...), fetched: checks.Condition(name), ready: make(chan struct{})}
}

func (t *tokens) run(ctx context.Context) {
	fail := func(_ context.Context, err error) { t.fetched.Fail(err, "check policy.auth.jwt.jwksURI") }
	keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{t.spec.JWKSURI}, keyfunc.Override{
		Client: &http.Client{Timeout: fetchTimeout}, HTTPTimeout: fetchTimeout, RefreshInterval: refreshInterval,
		RefreshUnknownKID: rate.NewLimiter(rate.Every(refetchInterval), 1), RateLimitWaitMax: refetchInterval / 2,
		RefreshErrorHandlerFunc: func(string) func(context.Context, error) { return fail },
	})
	if err != nil {
		fail(ctx, err)
	}
	t.keys = keys
	close(t.ready)
	<-ctx.Done()
}

func (t *tokens) hasKeys(ctx context.Context) bool {
	known, err := t.keys.Storage().KeyReadAll(ctx)
	return err == nil && len(known) > 0
}

func (t *tokens) teamOf(ctx context.Context, text string) (string, error) {
	select {
	case <-t.ready:
	case <-ctx.Done():
		return "", errNoIssuer
	}
	if t.keys == nil {
		return "", errNoIssuer
	}
	claims := jwt.MapClaims{}
	_, err := t.parser.ParseWithClaims(text, claims, t.keys.KeyfuncCtx(ctx))
	if errors.Is(err, jwt.ErrTokenUnverifiable) && !t.hasKeys(ctx) {
		return "", errNoIssuer
	}
	// The library's own words may quote the token.
	for _, known := range []error{jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience} {
		if errors.Is(err, known) {
			return "", known
		}
	}
	if err != nil {
		return "", errors.New("the token is not valid")
	}
	t.fetched.Succeed()
	if team := teamIn(claims, t.spec.TeamClaim); team != "" {
		return team, nil
	}
	return "", fmt.Errorf("the token's claim %s does not name one team", t.spec.TeamClaim)
}

// teamIn tries the whole name first, as claims are often named by URLs.
func teamIn(claims map[string]any, name string) string {
	switch value := claims[name].(type) {
	case string:
		return value
	case []any:
		if len(value) == 1 {
			team, _ := value[0].(string)
			return team
		}
	}
	first, rest, nested := strings.Cut(name, ".")
	if inner, isObject := claims[first].(map[string]any); nested && isObject {
		return teamIn(inner, rest)
	}
	return ""
}
