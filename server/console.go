package server

import (
	"embed"
	"io/fs"
	"net/http"

	"github.com/grainmill/grainmill/internal/fault"
)

// The console's files hold no data, so anyone may fetch them. All that it shows comes through the API.
//
//go:embed console
var consoleFiles embed.FS

// consolePolicy also has the browser refuse to parse any text as markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (r *request) console() (any, error) {
	name := "console/index.html"
	if file := r.PathValue("file"); file != "" {
		name = "console/" + file
	}
	if _, err := fs.Stat(consoleFiles, name); err != nil {
		return nil, fault.NotFound.Errorf("the console has no such file")
	}
	r.w.Header().Set("Content-Security-Policy", consolePolicy)
	r.w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	return r.delegate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, consoleFiles, name) }))
}
