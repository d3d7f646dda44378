package testmodel

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Bucket answers as S3 does for the bucket "weights". It does not check signatures, only the region that they name.
type Bucket struct {
	Region  string
	Objects map[string][]byte
	// PageSize is the most keys in one answer.
	PageSize int
}

func (b Bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := strings.TrimPrefix(r.URL.Path, "/weights/")
	content, exists := b.Objects[key]
	signature := r.Header.Get("Authorization")
	wrongHost := strings.HasSuffix(r.Host, ".amazonaws.com") && r.Host != "s3."+b.Region+".amazonaws.com"
	w.Header().Set("X-Amz-Bucket-Region", b.Region)
	switch {
	case wrongHost:
		refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "The bucket must be addressed using the specified endpoint.")
	case signature != "" && !strings.Contains(signature, "/"+b.Region+"/s3/"):
		refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "The region is wrong.")
	case r.URL.Query().Has("list-type"):
		b.list(w, r.URL.Query().Get("prefix"), r.URL.Query().Get("continuation-token"))
	case !exists:
		refuse(w, http.StatusNotFound, "NoSuchKey", "The specified key does not exist.")
	default:
		r.Header.Del("If-Range")
		w.Header().Set("ETag", `"`+Digest(content)[:32]+`"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s<Error><Code>%s</Code><Message>%s</Message></Error>", xml.Header, code, message)
}

func (b Bucket) list(w http.ResponseWriter, prefix, token string) {
	const tokenStart = "a+b/c=&" // Tokens are opaque, and need escaping.
	type object struct {
		Key  string
		Size int
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		Contents              []object
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(b.Objects)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	first, _ := strconv.Atoi(strings.TrimPrefix(token, tokenStart))
	end := min(first+b.PageSize, len(keys))
	for _, key := range keys[first:end] {
		page.Contents = append(page.Contents, object{key, len(b.Objects[key])})
	}
	if end < len(keys) {
		page.IsTruncated, page.NextContinuationToken = true, tokenStart+strconv.Itoa(end)
	}
	_ = xml.NewEncoder(w).Encode(page)
}
