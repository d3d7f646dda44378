// Package prove sends a service's checks to one pod, and judges the answers.
package prove

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/podhttp"
)

// Limit is the time that one pod has for all its checks.
const Limit = 5 * time.Minute

// Failure is a check that the pod got, and did not pass. Any other error of this package proves nothing.
type Failure string

func (f Failure) Error() string { return string(f) }

func failf(format string, arguments ...any) error { return Failure(fmt.Sprintf(format, arguments...)) }

// Sender is the way to a server.
type Sender interface {
	Send(ctx context.Context, path string, body []byte) (podhttp.Answer, error)
}

// Pod runs all checks on one pod.
func Pod(ctx context.Context, config *rest.Config, pod *corev1.Pod, proof v1alpha1.Proof) error {
	const connectLimit = 25 * time.Second
	connecting, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	server, err := podhttp.Open(connecting, config, pod)
	if err != nil {
		return err
	}
	defer server.Close()
	err = Run(ctx, server, proof)
	if failure, failed := errors.AsType[Failure](err); failed {
		return Failure(server.Mask(string(failure)))
	} else if err != nil {
		return errors.New(server.Mask(err.Error()))
	}
	return nil
}

// Run sends the checks in their order, until one does not pass.
func Run(ctx context.Context, server Sender, proof v1alpha1.Proof) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Limit, failf("no answer within %s", Limit))
	defer cancel()
	p := &prover{server: server, proof: proof}
	for i, check := range proof.Checks {
		err := p.run(ctx, check)
		if failure, failed := errors.AsType[Failure](err); failed {
			return failf("check %d (%s) failed: %s", i+1, excerpt(check.Prompt, 40), failure)
		} else if err != nil {
			return err
		}
	}
	return nil
}

type prover struct {
	server Sender
	proof  v1alpha1.Proof
	// model is the first that the server lists, once it has been asked.
	model *string
}

func (p *prover) run(ctx context.Context, check v1alpha1.RolloutCheck) error {
	if check.Model == "" && p.model == nil {
		if err := p.findModel(ctx); err != nil {
			return err
		}
	}
	if check.Model == "" {
		check.Model = *p.model
	}
	switch p.proof.Mode {
	case "embedding":
		return p.embed(ctx, check)
	case "rerank":
		return p.rerank(ctx, check)
	}
	// A check of speed alone needs no answer of its own.
	if check.MinTokensPerSecond == nil || check.Expect != "" || check.ToolCall != nil {
		if err := p.complete(ctx, check); err != nil {
			return err
		}
	}
	if check.MinTokensPerSecond != nil {
		return p.measure(ctx, check)
	}
	return nil
}

// findModel does not fail where a server lists none, as most of those ignore the name.
func (p *prover) findModel(ctx context.Context) error {
	prefix, _, _ := strings.Cut(p.proof.Path, "/v1/")
	if prefix == p.proof.Path {
		prefix = ""
	}
	answer, err := p.server.Send(ctx, prefix+"/v1/models", nil)
	var models struct{ Data []struct{ ID string } }
	p.model = new("default")
	if json.Unmarshal(answer.Body, &models) == nil && len(models.Data) > 0 {
		p.model = &models.Data[0].ID
	}
	return err
}

// post sends a request and decodes its answer.
func post[Answer any](ctx context.Context, p *prover, request any) (decoded Answer, _ error) {
	body, _ := json.Marshal(request) // Plain data always marshals.
	answer, err := p.server.Send(ctx, p.proof.Path, body)
	switch {
	case err != nil:
		return decoded, err
	case answer.Status == http.StatusUnauthorized, answer.Status == http.StatusForbidden:
		const remedy = "name its key in apiKeySecretRef, or restart a pod that is older than its key"
		return decoded, fmt.Errorf("the server answers %d; %s", answer.Status, remedy)
	case answer.Status == http.StatusTooManyRequests, answer.Status == http.StatusServiceUnavailable:
		return decoded, fmt.Errorf("the server is busy: %d %s", answer.Status, complaint(answer.Body))
	case answer.Status != http.StatusOK:
		return decoded, failf("the server answers %d: %s", answer.Status, complaint(answer.Body))
	}
	if err := json.Unmarshal(answer.Body, &decoded); err != nil {
		return decoded, failf("the answer is not of the OpenAI API: %s", excerpt(string(answer.Body), 200))
	}
	return decoded, nil
}

// complaint returns the server's own words.
func complaint(body []byte) string {
	var answer struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &answer) // Any other body is shown as it is.
	return excerpt(cmp.Or(answer.Error.Message, string(body)), 200)
}

func excerpt(text string, length int) string {
	if letters := []rune(text); len(letters) > length {
		text = string(letters[:length]) + "…"
	}
	return fmt.Sprintf("%q", text)
}
