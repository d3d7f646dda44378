// Package apierror reads the API server's refusals.
package apierror

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

var (
	unauthorized = regexp.MustCompile(`cannot (patch|update|create) resource`)
	lacking      = regexp.MustCompile(`cannot (\w+) resource "([^"]+)"`)
	// denial is all that tells a policy's refusal from validation, since the policy chooses the status.
	denial = regexp.MustCompile(`ValidatingAdmissionPolicy '[^']*' (with binding '[^']*' )?denied request|` +
		`admission webhook "[^"]*" denied the request`)
	fieldPath = regexp.MustCompile(`[ \n]\.([A-Za-z][\w.-]*): (expected|field not declared)`)
	// quotedValue is the server repeating a whole struct or list.
	quotedValue = regexp.MustCompile(`(?s)^Invalid value: (?:[{\[]|\w+\.\w+\{|map\[).*[}\]]: `)
)

// LacksWriteAccess reports whether authorization, and not admission, refused a write.
func LacksWriteAccess(err error) bool {
	return apierrors.IsForbidden(err) && unauthorized.MatchString(err.Error())
}

// LacksAccess reports whether authorization refused a request of any kind.
func LacksAccess(err error) bool {
	return apierrors.IsForbidden(err) && lacking.MatchString(err.Error())
}

// Lacking names the right behind an error for which LacksAccess holds, such as "create on pods".
func Lacking(err error) string {
	match := lacking.FindStringSubmatch(err.Error())
	return match[1] + " on " + match[2]
}

// RefusesWriteOf is LacksWriteAccess for one resource, and for an error of which only the text is left.
func RefusesWriteOf(resource, text string) bool {
	return unauthorized.MatchString(text) && strings.Contains(text, `resource "`+resource+`"`)
}

// LacksNamespace reports whether a write failed because its namespace is absent or being deleted.
func LacksNamespace(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	absent := answered && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
	return absent || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// IsDenial reports whether an admission policy or webhook refused a request.
func IsDenial(err error) bool { return err != nil && denial.MatchString(err.Error()) }

// IsRefusal reports whether authorization, validation or admission has turned a write down.
func IsRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || IsDenial(err)
}

// Explain shortens the API server's error about an object. For a Secret it keeps
// only the fields and the kind of fault, as the server's text may repeat a value.
func Explain(object v1alpha1.Ref, err error) string {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err.Error()
	}
	secret := object.Kind == "Secret"
	if at := denial.FindStringIndex(err.Error()); at != nil && secret {
		return err.Error()[at[0]:at[1]]
	} else if at != nil {
		return strings.Join(strings.Fields(err.Error()[at[0]:]), " ")
	}
	var causes []string
	if details := status.Status().Details; details != nil && apierrors.IsInvalid(err) {
		for _, cause := range details.Causes {
			message := quotedValue.ReplaceAllString(cause.Message, "")
			if secret && !strings.HasPrefix(message, "Forbidden") {
				message, _, _ = strings.Cut(cause.Message, ":")
			}
			causes = append(causes, strings.TrimPrefix(cause.Field+": "+message, ": "))
		}
	}
	if len(causes) == 0 && secret && !unauthorized.MatchString(err.Error()) {
		for _, match := range fieldPath.FindAllStringSubmatch(err.Error(), -1) {
			causes = append(causes, match[1]+": wrong type or unknown field")
		}
		if len(causes) == 0 {
			return "check that data is base64 and stringData is quoted text " +
				"(the server's answer may hold values, and is not shown)"
		}
	}
	if len(causes) == 0 {
		return strings.Join(strings.Fields(err.Error()), " ")
	}
	return strings.Join(slices.Compact(causes), "; ")
}
