package monitor

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
)

//go:embed page
var page embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Serve answers HTTP at an address as http.listen gives it, until stop, which waits for its goroutines.
// For "off" it does nothing, and the URL is empty.
func (m *Monitor) Serve(address string) (url string, stop func(), err error) {
	if address, err = config.ListenAddress(address); err != nil {
		return "", nil, fmt.Errorf("http.listen: %w", err)
	} else if address == "" {
		return "", func() {}, nil
	}
	listener, err := m.listen(address, address == config.DefaultListen)
	if err != nil {
		return "", nil, fmt.Errorf("http.listen: %w: choose another address, or off", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() {
		m.options.Log.Warn("the status page has no password, and other machines can read it", zap.Stringer("at", bound))
	}
	server := &http.Server{
		Handler: m.handler(bound.IP.IsLoopback()), ErrorLog: zap.NewStdLog(m.options.Log), MaxHeaderBytes: 32 << 10,
		ReadTimeout: 5 * time.Second, WriteTimeout: 15 * time.Second, IdleTimeout: time.Minute,
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.watchMargin(ctx) })
	running.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			m.options.Log.Error("the status page has stopped; the run carries on", zap.Error(err))
		}
	})
	return "http://" + bound.String() + "/", func() {
		cancel()
		// Answers in progress get a moment, since they read the gauges of a run that is about to close.
		grace, done := context.WithTimeout(context.Background(), time.Second)
		defer done()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
		running.Wait()
	}, nil
}

// listen binds an address or, if it is taken and may be moved, a free port of the same host.
func (m *Monitor) listen(address string, movable bool) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if !movable || !errors.Is(err, syscall.EADDRINUSE) {
		return listener, err
	}
	host, _, _ := net.SplitHostPort(address)
	if listener, err = net.Listen("tcp", net.JoinHostPort(host, "0")); err == nil {
		m.options.Log.Warn("the default address of the status page is taken, so it uses a free port",
			zap.String("taken", address), zap.Stringer("using", listener.Addr()))
	}
	return listener, err
}

// watchMargin fills the history of the margin, which must go on when no block comes and nobody looks.
func (m *Monitor) watchMargin(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		if g := m.options.Gauges(); g.RingDepth > 0 {
			m.mu.Lock()
			for _, h := range []*history{m.recent, m.run} {
				b := h.at(time.Since(m.started))
				b.margin = min(b.margin, m.margin(g))
			}
			m.mu.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (m *Monitor) handler(loopback bool) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("/metrics", m.metrics())
	routes.HandleFunc("/healthz", m.serveHealth)
	routes.HandleFunc("/health", m.serveHealth)
	routes.HandleFunc("/status.json", func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, m.Status()) })
	routes.HandleFunc("/plots.json", func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, m.plots()) })
	for route, file := range map[string]string{
		"/{$}": "index.html", "/page.css": "page.css", "/page.js": "page.js", "/plots.js": "plots.js",
	} {
		routes.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			http.ServeFileFS(w, r, page, "page/"+file)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case loopback && !isLoopbackHost(r.Host):
			// Another site's page could otherwise read this one, by pointing its own name at loopback.
			http.Error(w, "This server answers only to localhost or a loopback address.", http.StatusForbidden)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "This server is read-only: use pipeline ctl to change a run.", http.StatusMethodNotAllowed)
		default:
			routes.ServeHTTP(w, r)
		}
	})
}

// isLoopbackHost allows any port, since a tunnel changes it, and no host at all, which no browser sends.
func isLoopbackHost(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	ip, err := netip.ParseAddr(host)
	return header == "" || strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (m *Monitor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	s := m.Status()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if !s.Healthy {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, s.Verdict)
	for _, reason := range s.Reasons {
		fmt.Fprintln(w, reason)
	}
	for _, warning := range s.Warnings {
		fmt.Fprintln(w, "Warning:", warning)
	}
}

func serveJSON(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // a client that has gone needs no answer
}

// plots is what only the page needs.
type plots struct {
	Recent     historyPlot    `json:"recent"`
	Run        historyPlot    `json:"run"`
	Correlator bool           `json:"correlator"`
	Pairs      [][2]int       `json:"pairs"`
	Subbands   []*subbandPlot `json:"subbands"`
}

func (m *Monitor) plots() plots {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	p := plots{Recent: m.recent.plot(m.started, now), Run: m.run.plot(m.started, now), Subbands: []*subbandPlot{}}
	if m.sampler != nil {
		p.Correlator, p.Pairs = true, list(m.sampler.pairs)
		for _, plot := range m.sampler.plots {
			if plot != nil {
				p.Subbands = append(p.Subbands, plot)
			}
		}
	}
	return p
}
