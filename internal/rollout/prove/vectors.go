package prove

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

func (p *prover) embed(ctx context.Context, check v1alpha1.RolloutCheck) error {
	type request struct {
		Model string `json:"model"`
		Input string `json:"input"`
	}
	// A server whose numbers have overflowed sends null.
	type embeddings struct {
		Data []struct{ Embedding []*float64 }
	}
	answer, err := post[embeddings](ctx, p, request{check.Model, check.Prompt})
	if err != nil {
		return err
	}
	if len(answer.Data) == 0 {
		return failf("the answer has no embedding")
	}
	switch vector := answer.Data[0].Embedding; {
	case slices.Contains(vector, nil):
		return failf("the embedding has values that are no numbers")
	case !slices.ContainsFunc(vector, func(value *float64) bool { return *value != 0 }):
		return failf("the embedding is empty, or all zeros")
	case check.EmbeddingSize != nil && len(vector) != int(*check.EmbeddingSize):
		return failf("the embedding has %d dimensions, not %d", len(vector), *check.EmbeddingSize)
	}
	return nil
}

func (p *prover) rerank(ctx context.Context, check v1alpha1.RolloutCheck) error {
	type request struct {
		Model     string   `json:"model"`
		Query     string   `json:"query"`
		Documents []string `json:"documents"`
	}
	answer, err := post[ranking](ctx, p, request{check.Model, check.Prompt, []string{check.Prompt}})
	if err == nil && (len(answer) == 0 || answer[0].RelevanceScore == nil && answer[0].Score == nil) {
		return failf("the answer has no score")
	}
	return err
}

type rank struct {
	RelevanceScore *float64 `json:"relevance_score"`
	Score          *float64
}

// ranking is the results of a rerank request, which SGLang sends as a bare list.
type ranking []rank

func (r *ranking) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*[]rank)(r)) == nil {
		return nil
	}
	return json.Unmarshal(text, &struct{ Results *[]rank }{(*[]rank)(r)})
}
