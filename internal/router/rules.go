package router

import (
	"cmp"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/optional"
)

type rule struct {
	*v1alpha1.RouterRule
	// models is nil if any will do.
	models   *regexp.Regexp
	backends []*backend
}

// In model names a slash is an ordinary character, so path.Match will not do.
var globToPattern = strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")

func (r *Router) newRule(spec *v1alpha1.RouterRule) *rule {
	compiled := &rule{RouterRule: spec}
	var patterns []string
	for _, glob := range spec.Match.Models {
		patterns = append(patterns, globToPattern.Replace(regexp.QuoteMeta(glob)))
	}
	if patterns != nil {
		compiled.models = regexp.MustCompile("^(?s:" + strings.Join(patterns, "|") + ")$")
	}
	for _, name := range spec.Route.Backends {
		if b := r.byName[name]; b.Has(spec.Match.RequiredCapabilities) {
			compiled.backends = append(compiled.backends, b)
		}
	}
	return compiled
}

func (r *rule) matches(q *request) bool {
	match := &r.Match
	for name, value := range match.Headers {
		if q.header.Get(name) != value {
			return false
		}
	}
	hasClass := func(wanted string) bool {
		return slices.ContainsFunc(q.classes, func(class string) bool { return strings.EqualFold(class, wanted) })
	}
	return (r.models == nil || r.models.MatchString(q.model)) &&
		(len(match.DataClassification) == 0 || slices.ContainsFunc(match.DataClassification, hasClass)) &&
		(match.TaskComplexity == "" || strings.EqualFold(match.TaskComplexity, q.header.Get("X-Llmkube-Task-Complexity")))
}

// order returns the backends to try in turn, and those that get a copy.
func (r *rule) order() (tries, shadows []*backend) {
	tries = slices.Clone(r.backends)
	switch r.Route.Strategy {
	case "shadow":
		return tries[:1:1], tries[1:]
	case "weighted":
		// Whoever wins a race of exponential clocks does so in proportion to its rate.
		clocks := make(map[*backend]float64, len(tries))
		for _, b := range tries {
			clocks[b] = rand.ExpFloat64() / float64(*cmp.Or(b.Weight, new(int32(1))))
		}
		slices.SortStableFunc(tries, func(a, b *backend) int { return cmp.Compare(clocks[a], clocks[b]) })
	}
	if limit := r.Match.LatencySLOMs; limit != nil && tries[0].slowerThan(time.Duration(*limit)*time.Millisecond) {
		tries = append(tries[1:], tries[0])
	}
	return tries, nil
}

// route is where one request may go.
type route struct {
	rule           string
	tries, shadows []*backend
	firstByte      time.Duration
}

func (r *Router) route(q *request) route {
	chosen := route{firstByte: optional.Duration(r.spec.Proxy.ResponseHeaderTimeout, 2*time.Minute)}
	fallback := r.byName[r.spec.DefaultRoute]
	if i := slices.IndexFunc(r.rules, func(rule *rule) bool { return rule.matches(q) }); i >= 0 {
		rule := r.rules[i]
		chosen.rule, chosen.firstByte = rule.Name, min(chosen.firstByte, optional.Duration(rule.Timeout, chosen.firstByte))
		if chosen.tries, chosen.shadows = rule.order(); rule.FailClosed {
			fallback = nil
		}
	} else if r.spec.DefaultRouteStrategy == "BackendNameMatch" {
		if i := slices.IndexFunc(r.backends, func(b *backend) bool { return b.DisplayName == q.model && q.model != "" }); i >= 0 {
			fallback = r.backends[i]
		} else {
			fallback = cmp.Or(r.byName[q.model], fallback)
		}
	}
	if fallback != nil && !slices.Contains(chosen.tries, fallback) {
		chosen.tries = append(chosen.tries, fallback)
	}
	return chosen
}
