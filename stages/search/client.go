package search

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bytedance/sonic"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/pipeline"
)

// A ClientConfig says how to reach an engine. Only URL is required.
type ClientConfig struct {
	// URL is that of a node or a load balancer, such as https://search:9200.
	URL string
	// Username and Password are for basic authentication.
	Username string
	Password string `json:"-"`
	// APIKey is used in their place. It is the key in its encoded form.
	APIKey string `json:"-"`
	// TLS is for an https URL. Without it, the system's roots are trusted.
	TLS *tls.Config
	// MaxResponse is the largest answer that is read, in bytes. The default is 32 MiB.
	MaxResponse int
}

// Format prints c with its secrets hidden.
func (c ClientConfig) Format(f fmt.State, _ rune) {
	type config ClientConfig // which lacks this method
	c.Password, c.APIKey = credential.Mask(c.Password), credential.Mask(c.APIKey)
	fmt.Fprintf(f, fmt.FormatString(f, 'v'), config(c))
}

// A Client calls OpenSearch or Elasticsearch. It is safe for concurrent use.
type Client struct {
	config ClientConfig
	http   *http.Client
	json   sonic.API
}

// NewClient returns a client, which connects when it is first used.
func NewClient(c ClientConfig) (*Client, error) {
	u, err := url.Parse(c.URL)
	switch { // The URL is not repeated, since it may hold a password.
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(c.URL, "?#"):
		return nil, errors.New("the engine's URL must be like https://host:9200")
	case u.User != nil:
		return nil, errors.New("give the username and password apart from the engine's URL")
	case c.TLS != nil && u.Scheme != "https":
		return nil, errors.New("TLS is set, but the engine's URL does not begin with https")
	case c.APIKey != "" && c.Username != "":
		return nil, errors.New("give the engine an API key or a username, not both")
	case c.Password != "" && c.Username == "":
		return nil, errors.New("the engine has a password but no username")
	}
	c.URL, c.MaxResponse = strings.TrimRight(c.URL, "/"), cmp.Or(c.MaxResponse, 32<<20)
	return &Client{config: c, json: jsonCodec(), http: &http.Client{
		Transport: &http.Transport{
			TLSClientConfig: c.TLS.Clone(), TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 256, IdleConnTimeout: 50 * time.Second,
			DisableCompression: true, // answers are short, and the engine's CPU is the scarcer
		},
		// Users' data goes to the engine that was named, and nowhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func jsonCodec() sonic.API {
	return sonic.Config{CopyString: true, ValidateString: true, UseNumber: true, SortMapKeys: true}.Froze()
}

// Close closes the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// An Error is an answer with a status other than success. For 429 and from 500 up it
// wraps [pipeline.ErrUnavailable].
type Error struct {
	Status int
	// Type and Reason are the engine's words for the root cause, if it gave any.
	Type, Reason string
}

// Error implements error.
func (e *Error) Error() string {
	text := fmt.Sprintf("the engine answered %d %s", e.Status, http.StatusText(e.Status))
	if e.Type == "" {
		return text
	}
	return fmt.Sprintf("%s: %.100s: %.300q", text, e.Type, e.Reason)
}

// Unwrap returns [pipeline.ErrUnavailable] if the engine is at fault, and otherwise nil.
func (e *Error) Unwrap() error {
	if e.Status == http.StatusTooManyRequests || e.Status >= http.StatusInternalServerError {
		return pipeline.ErrUnavailable
	}
	return nil
}

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == status
}

type cause struct{ Type, Reason string }

// Do makes one call, such as to create an index. The path must be escaped. A body is
// sent as it is if it is a []byte, and otherwise as JSON. Body and answer may be nil.
func (c *Client) Do(ctx context.Context, method, path string, body, answer any) (err error) {
	text, raw := body.([]byte)
	if !raw && body != nil {
		if text, err = c.json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.config.URL+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	hooks.Inject(ctx, req.Header.Set)
	// Makes net/http try again on a connection that the engine closed while it was idle.
	if strings.Contains(path, "/_search") {
		req.Header["Idempotency-Key"] = nil
	}
	if c.config.APIKey != "" {
		req.Header.Set("Authorization", "ApiKey "+c.config.APIKey)
	} else if c.config.Username != "" {
		req.SetBasicAuth(c.config.Username, c.config.Password)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("%w: %w", pipeline.ErrUnavailable, err)
	}
	defer resp.Body.Close()
	text, err = io.ReadAll(io.LimitReader(resp.Body, int64(c.config.MaxResponse)+1))
	switch {
	case err != nil:
		return fmt.Errorf("%w: reading the engine's answer: %w", pipeline.ErrUnavailable, err)
	case len(text) > c.config.MaxResponse:
		return fmt.Errorf("the engine's answer is over the limit of %d bytes", c.config.MaxResponse)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return c.refusal(resp.StatusCode, text)
	case answer == nil:
		return nil
	}
	if err := c.json.Unmarshal(text, answer); err != nil {
		return fmt.Errorf("the answer is not a search engine's: %w", err)
	}
	return nil
}

func (c *Client) refusal(status int, text []byte) *Error {
	var answer struct {
		Error struct {
			Roots []cause `json:"root_cause"`
		}
	}
	if c.json.Unmarshal(text, &answer) != nil || len(answer.Error.Roots) == 0 {
		return &Error{Status: status} // a proxy's page, say
	}
	return &Error{status, answer.Error.Roots[0].Type, answer.Error.Roots[0].Reason}
}
