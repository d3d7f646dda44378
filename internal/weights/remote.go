// Package weights reaches the sources of weights from this process, as the pods' script does from theirs.
package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/relpath"
)

// The reasons of a Failure, which are those of the pods' downloader.
const (
	Forbidden   = "SourceForbidden"
	NotFound    = "SourceNotFound"
	Unreachable = "SourceUnreachable"
	Mismatch    = "ChecksumMismatch"
	CacheFull   = "CacheFull"
)

// Failure says why weights cannot be had. It holds no URL.
type Failure struct{ Reason, Message string }

func (f *Failure) Error() string { return f.Reason + ": " + f.Message }

// Is gives failures that only a person can mend the class of a missing or forbidden file.
func (f *Failure) Is(target error) bool {
	return target == fs.ErrPermission && f.Reason == Forbidden || target == fs.ErrNotExist && f.Reason != Forbidden && f.Reason != Unreachable
}

func fail(reason, format string, arguments ...any) error {
	return &Failure{reason, fmt.Sprintf(format, arguments...)}
}

// Remote is the source of one Model.
type Remote struct {
	v1alpha1.Weights
	// Setting returns HF_TOKEN, HF_ENDPOINT and the AWS_ variables.
	Setting func(name string) string
	// Transport may be nil.
	Transport http.RoundTripper
}

var defaultTransport = func() http.RoundTripper {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout, transport.DisableCompression = time.Minute, true
	return transport
}()

func (r *Remote) setting(name, fallback string) string {
	return strings.TrimSuffix(cmp.Or(strings.TrimSpace(r.Setting(name)), fallback), "/")
}

func (r *Remote) hub() string    { return r.setting("HF_ENDPOINT", "https://huggingface.co") }
func (r *Remote) region() string { return r.setting("AWS_REGION", "us-east-1") }
func (r *Remote) bucket() string {
	return r.setting("AWS_ENDPOINT_URL", "https://s3."+r.region()+".amazonaws.com") + "/" + r.Source.Root
}
func (r *Remote) revision() string { return url.PathEscape(cmp.Or(r.Source.Revision, "main")) }

func (r *Remote) urlOf(file string) string {
	escaped := relpath.Escape(path.Join(r.Dir, file))
	switch r.Source.Kind {
	case v1alpha1.SourceHub:
		return r.hub() + "/" + r.Source.Root + "/resolve/" + r.revision() + "/" + escaped
	case v1alpha1.SourceS3:
		return r.bucket() + "/" + escaped
	}
	if r.Single && file == r.Files[0] {
		escaped = r.Source.EscapedPath
	}
	return strings.TrimSuffix(r.Source.Root+"/"+escaped+"?"+r.Source.Query, "?")
}

// answer is a response, with what the Hub said on the way to it.
type answer struct {
	*http.Response
	commit, digest, linkedTag string
}

var (
	hexDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)
	hexCommit = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

func (a *answer) note(header http.Header) {
	if commit := header.Get("X-Repo-Commit"); hexCommit.MatchString(commit) {
		a.commit = commit
	}
	a.linkedTag = cmp.Or(header.Get("X-Linked-Etag"), a.linkedTag)
	if digest := strings.Trim(a.linkedTag, `"`); hexDigest.MatchString(digest) {
		a.digest = digest
	}
}

// version identifies the content.
func (a *answer) version() string {
	return cmp.Or(a.linkedTag, a.Header.Get("ETag"), a.Header.Get("Last-Modified"))
}

// size is that of the whole file, or -1.
func (a *answer) size() int64 {
	if _, total, ranged := strings.Cut(a.Header.Get("Content-Range"), "/"); ranged {
		if size, err := strconv.ParseInt(total, 10, 64); err == nil {
			return size
		}
		return -1
	}
	return a.ContentLength
}

// request returns an answer with status 2xx or 416. name is what to call the target in a Failure.
func (r *Remote) request(ctx context.Context, method, target, name string, header http.Header) (*answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return nil, fail(NotFound, "the address of %s is not valid", name)
	}
	if header != nil {
		request.Header = header
	}
	if err := r.authorize(request); err != nil {
		return nil, err
	}
	a := &answer{}
	client := http.Client{Transport: cmp.Or(r.Transport, defaultTransport), CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		// Go would keep credentials for a subdomain or another port.
		if a.note(next.Response.Header); next.URL.Host != request.URL.Host || next.URL.Scheme != request.URL.Scheme {
			for _, name := range []string{"Authorization", "X-Amz-Security-Token", "Referer"} {
				next.Header.Del(name)
			}
		}
		return map[bool]error{true: errors.New("too many redirects")}[len(earlier) > 10]
	}}
	if a.Response, err = client.Do(request); err != nil { //nolint:bodyclose // The caller closes it.
		return nil, fail(Unreachable, "%s: %v", name, errors.Unwrap(err))
	}
	if a.note(a.Header); r.Source.Kind != v1alpha1.SourceHub {
		a.commit, a.digest = "", ""
	}
	if status := a.StatusCode; status/100 != 2 && status != http.StatusRequestedRangeNotSatisfiable {
		_ = a.Body.Close()
		return nil, r.refusal(status, name)
	}
	return a, nil
}

func (r *Remote) refusal(status int, name string) error {
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case denied && r.Source.Kind == v1alpha1.SourceHub:
		return fail(Forbidden, "%d from the source for %s; check HF_TOKEN, the repository's name, and that its licence is accepted", status, name)
	case denied:
		return fail(Forbidden, "%d from the source for %s; check the Model's credentials", status, name)
	case status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return fail(NotFound, "%d from the source for %s; check the Model's source, revision and files", status, name)
	}
	return fail(Unreachable, "%d from the source for %s", status, name)
}

func (r *Remote) authorize(request *http.Request) error {
	key := aws.Credentials{
		AccessKeyID: r.setting("AWS_ACCESS_KEY_ID", ""), SecretAccessKey: strings.TrimSpace(r.Setting("AWS_SECRET_ACCESS_KEY")), SessionToken: strings.TrimSpace(r.Setting("AWS_SESSION_TOKEN")),
	}
	switch token := r.setting("HF_TOKEN", ""); {
	case r.Source.Kind == v1alpha1.SourceHub && token != "":
		request.Header.Set("Authorization", "Bearer "+token)
	case r.Source.Kind == v1alpha1.SourceS3 && key.AccessKeyID != "":
		const unsigned = "UNSIGNED-PAYLOAD"
		request.Header.Set("X-Amz-Content-Sha256", unsigned)
		return v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }).SignHTTP(request.Context(), key, request, unsigned, "s3", r.region(), time.Now())
	}
	return nil
}

// Stat describes a file, and returns the commit that it came from, if the source has commits.
func (r *Remote) Stat(ctx context.Context, file string) (found v1alpha1.LockedFile, commit string, err error) {
	// Not HEAD, which signed links often do not allow.
	a, err := r.request(ctx, http.MethodGet, r.urlOf(file), file, http.Header{"Range": {"bytes=0-0"}})
	if err != nil {
		return found, "", err
	}
	defer a.Body.Close()
	if a.size() < 0 {
		return found, "", fail(Unreachable, "the source does not state the size of %s", file)
	}
	return v1alpha1.LockedFile{Path: file, Size: a.size(), SHA256: a.digest}, a.commit, nil
}

// Open reads a part of a file, or with a length of -1 all of it from the offset on.
func (r *Remote) Open(ctx context.Context, file string, offset, length int64) (io.ReadCloser, error) {
	span := fmt.Sprintf("bytes=%d-", offset)
	if length >= 0 {
		span += strconv.FormatInt(offset+length-1, 10)
	}
	a, err := r.request(ctx, http.MethodGet, r.urlOf(file), file, http.Header{"Range": {span}})
	if err != nil {
		return nil, err
	}
	if a.StatusCode == http.StatusOK { // It ignores Range.
		if _, err := io.CopyN(io.Discard, a.Body, offset); err != nil {
			return nil, errors.Join(fail(Unreachable, "%s broke off", file), a.Body.Close())
		}
	}
	return a.Body, nil
}
