package web

import (
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

const dashboardPolicy = commonPolicy + "; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-ancestors 'none'"

// mediaTypes are stated here, since a machine's own table may be wrong, and a browser then refuses a module.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
	"":      "text/plain; charset=utf-8",
}

// AddDashboard serves the dashboard at / and /assets/. The files hold no data, so anyone may have them.
func AddDashboard(mux *http.ServeMux) {
	_ = fs.WalkDir(assets, ".", func(name string, entry fs.DirEntry, _ error) error { // Embedded files cannot fail.
		mediaType, served := mediaTypes[path.Ext(name)]
		if entry.IsDir() || !served || strings.HasPrefix(name, "report/") {
			return nil
		}
		pattern, text := "GET /assets/"+name, read(name)
		if name == "index.html" {
			pattern = "GET /{$}"
		}
		tag := `"` + strings.Trim(hash(text), "'") + `"`
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			header := w.Header()
			header.Set("Content-Type", mediaType)
			header.Set("Content-Security-Policy", dashboardPolicy)
			header.Set("X-Content-Type-Options", "nosniff")
			header.Set("Referrer-Policy", "no-referrer")
			header.Set("Cross-Origin-Opener-Policy", "same-origin")
			// An upgraded server must not meet the last one's scripts.
			header.Set("Cache-Control", "no-cache")
			header.Set("ETag", tag)
			http.ServeContent(w, r, name, time.Time{}, strings.NewReader(text))
		})
		return nil
	})
}
