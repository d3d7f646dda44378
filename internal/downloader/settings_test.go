//go:build e2e

package downloader_test

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/testmodel"
)

// secured serves the source over TLS, under an authority of its own, whose certificate it puts into a file.
func (s *site) secured(name string) (address, authority string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(s, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	must(s, err)
	origin, _ := url.Parse(s.source.URL)
	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(origin))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	server.StartTLS()
	s.Cleanup(server.Close)
	authority = filepath.Join(s.TempDir(), "ca.crt")
	must(s, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o644))
	return server.URL, authority
}

func TestBundleIsTrustedBesidesTheImages(t *testing.T) {
	s := newSite(t)
	public, imageBundle := s.secured("public")
	private, ownBundle := s.secured("private")
	stranger, _ := s.secured("stranger")
	for address, trusted := range map[string]bool{public: true, private: true, stranger: false} {
		input := newestInput(v1alpha1.ModelSpec{Source: address + "/a.gguf"})
		input.Config.Spec.Downloads.CABundle = &v1alpha1.CABundle{ConfigMap: "ca"}
		process := testmodel.Downloader(t, firstContainer(t, input), newest, s.cache, nil)
		if process.Env["CURL_CA_BUNDLE"] == "" {
			process.Env["CURL_CA_BUNDLE"] = imageBundle
		}
		for name, value := range process.Env {
			process.Env[name] = strings.Replace(value, "/etc/llmkube/ca/ca.crt", ownBundle, 1)
		}
		if _, err := process.Run(t.Context()); (err == nil) != trusted {
			t.Errorf("trusted is %v: %v", trusted, err)
		}
	}
}

func TestUnwritableCacheNamesTheSetting(t *testing.T) {
	s := newSite(t)
	s.cache = os.DevNull
	wantFailure(t, s.process(newest, nil), "CacheUnwritable", "modelCache.fixOwnership")
}

func TestListOfFilesInSeveralVariables(t *testing.T) {
	s := newSite(t)
	more := env{"FETCH_FILES_2": "- a.gguf b.gguf\n- a.gguf c.gguf", "FETCH_FILES_3": "- a.gguf d.gguf", "FETCH_RENAMED": ""}
	dir := filepath.Dir(s.fetches(newest, more))
	for _, name := range "mbcd" {
		s.holds(filepath.Join(dir, fmt.Sprintf("%c.gguf", name)), s.first)
	}
}
