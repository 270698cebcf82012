package winnow

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/peers"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline/server"
)

// Off is the address that turns a listener of a [ServerConfig] off.
const Off = "off"

// TokenVariable names the environment variable that holds the token if the config has none.
const TokenVariable = "WINNOW_TOKEN"

// A ServerConfig says where a service listens and who may call it. A service refuses to
// listen beyond loopback unless it has a token or mutual TLS.
type ServerConfig struct {
	// HTTP and GRPC are the addresses of the two APIs, or [Off]. The defaults are
	// [server.DefaultHTTPAddr] and [server.DefaultGRPCAddr]. An address with no host,
	// such as ":8080", is on loopback.
	HTTP, GRPC string `yaml:",nonzero"`
	// Admin is the address of the admin page, the metrics and the profiles. By default
	// they are off.
	Admin string

	// Token, or the file that holds it, is what every caller must bring. The default is
	// the value of [TokenVariable].
	Token     Secret
	TokenFile string `yaml:"token_file"`
	// AdminToken, or its file, gives the admin port a token of its own.
	AdminToken     Secret `yaml:"admin_token"`
	AdminTokenFile string `yaml:"admin_token_file"`
	// TLS encrypts every listener.
	TLS *ServerTLS
	// AllowUnauthenticated lets anyone who can connect read and write everything.
	AllowUnauthenticated bool `yaml:"allow_unauthenticated"`

	// LameDuck is how long the service goes on taking requests once it has been told to
	// stop. See [server.WithLameDuck].
	LameDuck *time.Duration `yaml:"lame_duck"`
}

// A ServerTLS names the PEM files of the listeners. ClientCAFile turns on mutual TLS.
type ServerTLS struct {
	CertFile     string `yaml:"cert_file"`
	KeyFile      string `yaml:"key_file"`
	ClientCAFile string `yaml:"client_ca_file"`
}

// listenAddr returns an address in the form that package server takes, where "" is off.
func listenAddr(configured, byDefault string) string {
	if configured == Off {
		return ""
	}
	return cmp.Or(configured, byDefault)
}

// serverOptions reads the secrets of the server section, and returns its options.
func (c Config) serverOptions() ([]server.Option, error) {
	section, at := c.Server, c.at.Key("server")
	opts := []server.Option{
		server.WithHTTP(listenAddr(section.HTTP, server.DefaultHTTPAddr)),
		server.WithGRPC(listenAddr(section.GRPC, server.DefaultGRPCAddr)),
	}
	token, err := c.serverToken()
	if err != nil {
		return nil, err
	}
	if token != "" {
		opts = append(opts, server.WithToken(token))
	}
	adminToken, err := c.readToken(at, "admin_token", section.AdminToken, section.AdminTokenFile)
	if err != nil {
		return nil, err
	}
	if adminToken != "" {
		opts = append(opts, server.WithAdminToken(adminToken))
	}
	if t := section.TLS; t != nil {
		files := server.TLS{CertFile: c.resolve(t.CertFile), KeyFile: c.resolve(t.KeyFile), ClientCAFile: c.resolve(t.ClientCAFile)}
		// The server reads the files too, but could not say which line names them.
		if _, err := credential.ServerTLS(files.CertFile, files.KeyFile, files.ClientCAFile, nil); err != nil {
			return nil, at.Key("tls").Errorf("tls: %w", err)
		}
		opts = append(opts, server.WithTLS(files))
	}
	if section.AllowUnauthenticated {
		opts = append(opts, server.AllowUnauthenticated())
	}
	if section.LameDuck != nil {
		opts = append(opts, server.WithLameDuck(*section.LameDuck))
	}
	return opts, nil
}

// serverToken returns the token that this process asks of its callers, or "".
func (c Config) serverToken() (string, error) {
	token, err := c.readToken(c.at.Key("server"), "token", c.Server.Token, c.Server.TokenFile)
	if token != "" || err != nil {
		return token, err
	}
	token = os.Getenv(TokenVariable)
	if token == "" {
		return "", nil
	}
	if err := credential.CheckToken(token); err != nil {
		return "", fmt.Errorf("%s: %w", TokenVariable, err)
	}
	return token, nil
}

// readToken returns the token under key or key_file in a section, or "" if it has neither.
func (c Config) readToken(section yamlfile.Node, key string, value Secret, file string) (string, error) {
	if file == "" && !value.Exists() {
		return "", nil
	}
	if file != "" {
		key += "_file"
	}
	token, err := value.Read(c.resolve(file))
	if err == nil {
		err = credential.CheckToken(token)
	}
	if err != nil {
		return "", section.Key(key).Errorf("%w", err)
	}
	return token, nil
}

func (c Config) historyCredentials() ([]grpc.DialOption, error) {
	return c.peerCredentials(c.at.Key("history"), c.History.Token, c.History.TokenFile, c.History.TLS)
}

func (c Config) featureCredentials() ([]grpc.DialOption, error) {
	return c.peerCredentials(c.at.Key("feature_store"), c.FeatureStore.Token, c.FeatureStore.TokenFile, c.FeatureStore.TLS)
}

// peerCredentials returns the credentials for calls to other replicas. If the section has
// no token, the server's own is used, since replicas usually share one.
func (c Config) peerCredentials(section yamlfile.Node, value Secret, file string, files *TLS) ([]grpc.DialOption, error) {
	token, err := c.readToken(section, "token", value, file)
	if token == "" && err == nil {
		token, err = c.serverToken()
	}
	if err != nil {
		return nil, err
	}
	secure, err := c.clientTLS(files)
	if err != nil {
		return nil, err
	}
	var opts []grpc.DialOption
	if token != "" {
		opts = append(opts, peers.Token(token))
	}
	if secure != nil {
		opts = append(opts, grpc.WithTransportCredentials(credentials.NewTLS(secure)))
	}
	return opts, nil
}
