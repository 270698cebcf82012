package config

import (
	"time"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline/server"
)

type serverSection struct {
	At             yamlfile.Node `yaml:"-"`
	Token          yamlfile.Secret
	TokenFile      string          `yaml:"token_file"`
	AdminToken     yamlfile.Secret `yaml:"admin_token"`
	AdminTokenFile string          `yaml:"admin_token_file"`
	TLS            *struct {
		CertFile     string `yaml:"cert_file"`
		KeyFile      string `yaml:"key_file"`
		ClientCAFile string `yaml:"client_ca_file"`
	}
	AllowUnauthenticated bool           `yaml:"allow_unauthenticated"`
	LameDuck             *time.Duration `yaml:"lame_duck"`
}

// ServerOptions returns the server section, checked, with its secrets read.
func (c *Config) ServerOptions() (opts []server.Option, err error) {
	s := c.Server
	token, err := c.serverToken()
	if err != nil {
		return nil, err
	}
	if token != "" {
		opts = append(opts, server.WithToken(token))
	}
	if token, err = c.token(s.At, "admin_token", s.AdminToken, s.AdminTokenFile); err != nil {
		return nil, err
	}
	if token != "" {
		opts = append(opts, server.WithAdminToken(token))
	}
	if s.TLS != nil {
		files := server.TLS{CertFile: c.Path(s.TLS.CertFile), KeyFile: c.Path(s.TLS.KeyFile), ClientCAFile: c.Path(s.TLS.ClientCAFile)}
		// The server reads them too, but could not say on which line they are.
		if _, err := credential.ServerTLS(files.CertFile, files.KeyFile, files.ClientCAFile, nil); err != nil {
			return nil, s.At.Key("tls").Errorf("tls: %w", err)
		}
		opts = append(opts, server.WithTLS(files))
	}
	if s.AllowUnauthenticated {
		opts = append(opts, server.AllowUnauthenticated())
	}
	if s.LameDuck != nil {
		opts = append(opts, server.WithLameDuck(*s.LameDuck))
	}
	return opts, nil
}
