package config

import (
	"cmp"
	"fmt"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/peers"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/stages/factory"
)

// TokenVariable names the environment variable that has the token, if the config does not.
const TokenVariable = "WINNOW_TOKEN"

// TLS is the tls section of anything that connects to a server.
type TLS = factory.TLS

// token returns the token under key or key_file in a section, or "" if it has neither.
func (c *Config) token(section yamlfile.Node, key string, value yamlfile.Secret, file string) (string, error) {
	if file != "" {
		key += "_file"
	} else if !value.Exists() {
		return "", nil
	}
	token, err := value.Read(c.Path(file))
	if err = cmp.Or(err, credential.CheckToken(token)); err != nil {
		return "", section.Key(key).Errorf("%w", err)
	}
	return token, nil
}

// serverToken returns the token that this process asks for, or "".
func (c *Config) serverToken() (string, error) {
	token, err := c.token(c.Server.At, "token", c.Server.Token, c.Server.TokenFile)
	if token != "" || err != nil {
		return token, err
	}
	if token = os.Getenv(TokenVariable); token == "" {
		return "", nil
	}
	if err := credential.CheckToken(token); err != nil {
		return "", fmt.Errorf("%s: %w", TokenVariable, err)
	}
	return token, nil
}

// HistoryDial returns the credentials for the replicas of history.remote.
func (c *Config) HistoryDial() ([]grpc.DialOption, error) {
	return c.dial(c.History.At, c.History.Token, c.History.TokenFile, c.History.TLS)
}

// FeaturesDial returns the credentials for the replicas of feature_store.remote.
func (c *Config) FeaturesDial() ([]grpc.DialOption, error) {
	return c.dial(c.FeatureStore.At, c.FeatureStore.Token, c.FeatureStore.TokenFile, c.FeatureStore.TLS)
}

// dial falls back on the server's own token, since replicas usually share one.
func (c *Config) dial(section yamlfile.Node, value yamlfile.Secret, file string, files *TLS) (opts []grpc.DialOption, err error) {
	token, err := c.token(section, "token", value, file)
	if token == "" && err == nil {
		token, err = c.serverToken()
	}
	if err != nil {
		return nil, err
	}
	if token != "" {
		opts = append(opts, peers.Token(token))
	}
	secure, err := files.Client(c.Path)
	if secure != nil {
		opts = append(opts, grpc.WithTransportCredentials(credentials.NewTLS(secure)))
	}
	return opts, err
}

// Remote returns the config of a command whose stores are all behind the server at addr.
func Remote(addr, tokenFile string, files *TLS) (*Config, error) {
	c, err := Load("")
	if err != nil {
		return nil, err
	}
	c.History = history{Remote: []string{addr}, TokenFile: tokenFile, TLS: files}
	c.FeatureStore = featureStore{Remote: []string{addr}, TokenFile: tokenFile, TLS: files}
	return c, nil
}

// CheckCredentials reads every token and certificate that serving would.
func (c *Config) CheckCredentials() error {
	_, server := c.ServerOptions()
	_, history := c.HistoryDial()
	_, features := c.FeaturesDial()
	return cmp.Or(server, history, features)
}
