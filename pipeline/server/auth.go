package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/internal/credential"
)

// ErrExposed is the cause when a server will not start because anyone on the network
// could call it. See [WithToken], [WithTLS] and [AllowUnauthenticated].
var ErrExposed = errors.New("it is beyond loopback and has no authentication")

// TLS names the PEM files of the listeners. They may be replaced while the server
// runs: each new connection gets what they hold, or else the last that was good.
type TLS struct {
	CertFile, KeyFile string
	// ClientCAFile, if set, turns on mutual TLS: every call but a probe must come
	// with a certificate that one of its authorities signed.
	ClientCAFile string
}

// WithTLS encrypts every listener.
func WithTLS(files TLS) Option { return func(c *config) { c.tls = &files } }

// WithToken has every call but a probe bring "Authorization: Bearer token". The admin
// port also takes it as a Basic password, so that a browser can log in. A token has at
// least 16 characters, or the server does not start.
func WithToken(text string) Option { return func(c *config) { c.token = newToken(text) } }

// WithAdminToken gives the admin port a token of its own, in place of that of [WithToken].
func WithAdminToken(text string) Option { return func(c *config) { c.adminToken = newToken(text) } }

// AllowUnauthenticated lets the server listen beyond loopback with neither a token nor
// mutual TLS. Anyone who can connect can then read and write everything.
func AllowUnauthenticated() Option { return func(c *config) { c.allowUnauthenticated = true } }

// A token is kept as a digest, which is safe to print and takes as long to compare
// whatever the length of a guess.
type token struct {
	digest [sha256.Size]byte
	fault  error
}

func newToken(text string) *token {
	return &token{sha256.Sum256([]byte(text)), credential.CheckToken(text)}
}

func (t *token) is(text string) bool {
	digest := sha256.Sum256([]byte(text))
	return subtle.ConstantTimeCompare(digest[:], t.digest[:]) == 1
}

// A gate is what one listener asks of its callers. They must have all of it.
type gate struct {
	token       *token
	certificate bool
}

func (s *Server) gate(port int) gate {
	g := gate{token: s.token, certificate: s.tls != nil && s.tls.ClientCAFile != ""}
	if port == adminPort && s.adminToken != nil {
		g.token = s.adminToken
	}
	return g
}

func (g gate) open() bool { return g == gate{} }

var (
	errNoCertificate = status.Error(codes.Unauthenticated, "this server asks for a client certificate")
	errNoToken       = status.Error(codes.Unauthenticated, "this server asks for a token, in the header Authorization: Bearer TOKEN")
	errWrongToken    = status.Error(codes.Unauthenticated, "the token is wrong")
)

// check returns why a caller may not pass. conn is nil without TLS.
func (g gate) check(conn *tls.ConnectionState, presented string) error {
	switch {
	case g.certificate && (conn == nil || len(conn.VerifiedChains) == 0):
		return errNoCertificate
	case g.token == nil || g.token.is(presented):
		return nil
	case presented == "":
		return errNoToken
	}
	return errWrongToken
}

// bearer returns the token in an Authorization header, or "".
func bearer(header string) string {
	if scheme, text, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(text)
	}
	return ""
}

// loadCredentials checks the tokens, and returns the listeners' TLS config if they have one.
func (s *Server) loadCredentials() (*tls.Config, error) {
	if s.token != nil && s.token.fault != nil {
		return nil, s.token.fault
	}
	if s.adminToken != nil && s.adminToken.fault != nil {
		return nil, fmt.Errorf("admin port: %w", s.adminToken.fault)
	}
	if s.tls == nil {
		return nil, nil
	}
	seldom := newSeldom()
	return credential.ServerTLS(s.tls.CertFile, s.tls.KeyFile, s.tls.ClientCAFile, func(err error) {
		seldom.Do(func() { s.log.Error("keeping the last good TLS files", "error", err) })
	})
}

func onLoopback(l net.Listener) bool {
	tcp, ok := l.Addr().(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// checkExposure goes by the address that was bound, since a name can stand for any.
func (s *Server) checkExposure(ctx context.Context, port int, l net.Listener) error {
	switch open := s.gate(port).open(); {
	case onLoopback(l):
	case open && !s.allowUnauthenticated:
		return ErrExposed
	case open:
		s.log.WarnContext(ctx, "anyone who can connect can call this listener", "listener", ports[port])
	case s.tls == nil:
		s.log.WarnContext(ctx, "the token crosses the network unencrypted, unless a mesh or a proxy adds TLS", "listener", ports[port])
	}
	return nil
}
