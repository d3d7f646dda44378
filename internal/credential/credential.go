// Package credential tells which names hold secrets.
package credential

import "strings"

var suffixes = []string{
	"token", "secret", "password", "passwd", "passphrase", "credential", "credentials", "authorization", "signature",
	"apikey", "apikeys", "accesskey", "accesskeyid", "secretkey", "masterkey", "privatekey", "licensekey",
}

// IsName reports whether a variable, flag, header or query parameter of
// this name usually holds a credential.
func IsName(name string) bool {
	name = strings.ToLower(name)
	if name == "sig" || name == "-hft" || strings.HasSuffix(name, "_pass") || strings.HasSuffix(name, "_key") {
		return true
	}
	letters := strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '.' {
			return -1
		}
		return r
	}, name)
	for _, suffix := range suffixes {
		if strings.HasSuffix(letters, suffix) {
			return true
		}
	}
	return false
}
