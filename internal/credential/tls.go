package credential

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// ServerTLS returns the config of a listener. With clientCAFile it verifies the
// certificate of a client that has one; whether to serve one that has none is left to
// the caller. stale is told whenever files that have gone bad are passed over.
func ServerTLS(certFile, keyFile, clientCAFile string, stale func(error)) (*tls.Config, error) {
	pair, err := followPair(certFile, keyFile, stale)
	if err != nil {
		return nil, err
	}
	clients, auth := func() *x509.CertPool { return nil }, tls.NoClientCert
	if clientCAFile != "" {
		if clients, err = followPool(clientCAFile, stale); err != nil {
			return nil, err
		}
		auth = tls.VerifyClientCertIfGiven
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair()}, ClientCAs: clients(), ClientAuth: auth}, nil
	}}, nil
}

// ClientTLS returns the config of a client. It trusts caFile, which is read once, or
// without one the system's authorities. The other files are its own certificate, if any.
func ClientTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	out := &tls.Config{MinVersion: tls.VersionTLS12}
	unheard := func(error) {} // the server says so, once the old certificate will not do
	if caFile != "" {
		roots, err := followPool(caFile, unheard)
		if err != nil {
			return nil, err
		}
		out.RootCAs = roots()
	}
	if certFile != "" || keyFile != "" {
		pair, err := followPair(certFile, keyFile, unheard)
		if err != nil {
			return nil, err
		}
		out.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(pair()), nil }
	}
	return out, nil
}

func followPair(certFile, keyFile string, stale func(error)) (func() tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("a certificate needs both its file and that of its key")
	}
	return follow(stale, func() ([][]byte, error) {
		cert, err := ReadFile(certFile)
		if err != nil {
			return nil, fmt.Errorf("the certificate's file: %w", err)
		}
		key, err := ReadFile(keyFile)
		if err != nil {
			return nil, fmt.Errorf("the key's file: %w", err)
		}
		return [][]byte{cert, key}, nil
	}, func(pem [][]byte) (tls.Certificate, error) { return tls.X509KeyPair(pem[0], pem[1]) })
}

func followPool(file string, stale func(error)) (func() *x509.CertPool, error) {
	return follow(stale, func() ([][]byte, error) {
		pem, err := os.ReadFile(file)
		return [][]byte{pem}, err
	}, func(pem [][]byte) (*x509.CertPool, error) {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(pem[0]) {
			return nil, fmt.Errorf("%s holds no PEM certificate", file)
		}
		return pool, nil
	})
}

// follow returns a function that gives what the files hold now or, if that is of no
// use, as between the writes of a certificate and its key, the last good value.
func follow[T any](stale func(error), read func() ([][]byte, error), parse func(pem [][]byte) (T, error)) (func() T, error) {
	var (
		mu     sync.Mutex
		source [][]byte
		value  T
	)
	refresh := func() error {
		pem, err := read()
		if err != nil || slices.EqualFunc(pem, source, bytes.Equal) {
			return err
		}
		parsed, err := parse(bare(pem))
		if err == nil {
			source, value = pem, parsed
		}
		return err
	}
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if err := refresh(); err != nil {
			stale(err)
		}
		return value
	}, refresh()
}

// bare drops the byte order marks that editors on Windows add.
func bare(files [][]byte) (out [][]byte) {
	for _, text := range files {
		out = append(out, bytes.TrimPrefix(text, []byte("\uFEFF")))
	}
	return out
}
