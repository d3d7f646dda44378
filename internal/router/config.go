package router

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// hugeQuantity would keep the parser of quantities busy for minutes.
var hugeQuantity = regexp.MustCompile(`(?i)(cpu|memory|size)"\s*:\s*"?\s*[-+\d.]+e[-+]?\d{3,}`)

// ParseConfig reads the file of a rendered ConfigMap. New takes all that it returns.
func ParseConfig(text []byte) (config v1alpha1.RouterConfig, _ error) {
	const remedy = "; render its ModelRouter again"
	if hugeQuantity.Match(text) {
		return config, errors.New("a quantity is out of range" + remedy)
	}
	err := json.Unmarshal(text, &config)
	if config.Version != v1alpha1.RouterConfigVersion {
		return config, fmt.Errorf("it is not a router's file of version %d; use an image as new as the llmkube that rendered it",
			v1alpha1.RouterConfigVersion)
	}
	if err != nil {
		return config, fmt.Errorf("%w%s", err, remedy)
	}
	router := v1alpha1.ModelRouter{Spec: config.Spec}
	router.Name = "resolved"
	if problems := router.Validate(); problems.HasErrors() {
		return config, problems
	}
	for _, name := range router.ServiceRefs() {
		if err := checkService(config.Services[name]); err != nil {
			return config, fmt.Errorf("services.%s.%w%s", name, err, remedy)
		}
	}
	return config, nil
}

func checkService(service v1alpha1.RouterService) error {
	address, err := url.Parse(service.URL)
	switch {
	case err != nil || address.Host == "":
		return errors.New("url is missing, or no URL")
	case service.Sleep != nil && service.Sleep.TTL.Duration < time.Second:
		return errors.New("sleep.ttl is below 1s")
	case service.Sleep != nil && service.Sleep.Awake < 1:
		return errors.New("sleep.awake is below 1")
	}
	return nil
}
