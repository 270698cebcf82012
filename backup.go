package winnow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/store/embedded"
)

// backupPatience is how long a service waits for the caller to take more of a backup.
const backupPatience = 10 * time.Minute

var errNothingToBackUp = errors.New("this process has no data folder, so there is nothing to back up")

// Backup copies the service's data folder to the folder to, while it serves. The copy has every
// write that returned before the call, and is itself a data folder. The folder must be empty or
// not exist. A copy that was interrupted is refused by whatever tries to open it.
func (s *Service) Backup(ctx context.Context, to string) error {
	if s.stores.cfg.Data == "" {
		return errNothingToBackUp
	}
	return saveBackup(to, func(archive io.Writer) error { return s.stores.local.Backup(ctx, archive) })
}

// Backup is [Service.Backup] for a data folder that no process has open.
func Backup(ctx context.Context, data, to string) error {
	if _, err := os.Stat(data); err != nil {
		return err
	}
	return saveBackup(to, func(archive io.Writer) error { return embedded.BackupDir(ctx, data, archive) })
}

// saveBackup unpacks in a folder the archive that write produces.
func saveBackup(to string, write func(archive io.Writer) error) error {
	if to == "" {
		return errors.New("the backup has no folder to go to")
	}
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(write(w))
	}()
	err := embedded.UnpackBackup(to, r)
	r.CloseWithError(err)
	<-written
	return err
}

// A BackupSource says how to reach the admin port of a running service.
type BackupSource struct {
	// Addr is a host and a port, as in [ServerConfig.Admin]. An https:// before it turns on TLS.
	Addr string
	// Token, or the file that holds it, is the admin port's. The default is the value of [TokenVariable].
	Token     Secret
	TokenFile string
	// TLS is nil for plain HTTP.
	TLS *TLS
}

// FetchBackup is [Service.Backup] for a service in another process. The folder is on this machine.
func FetchBackup(ctx context.Context, from BackupSource, to string) error {
	cfg := Config{Server: ServerConfig{Token: from.Token, TokenFile: from.TokenFile}}
	token, err := cfg.serverToken()
	if err != nil {
		return err
	}
	secure, err := cfg.clientTLS(from.TLS)
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true, TLSHandshakeTimeout: time.Minute}
	return saveBackup(to, func(archive io.Writer) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, from.url(), nil)
		if err != nil {
			return err
		}
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			why, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<10)) // The status says enough without it.
			return fmt.Errorf("%s answered %s: %q", req.URL.Redacted(), resp.Status, strings.TrimSpace(string(why)))
		}
		_, err = io.Copy(archive, resp.Body)
		return err
	})
}

func (b BackupSource) url() string {
	addr, secure := strings.CutPrefix(strings.TrimSuffix(b.Addr, "/"), "https://")
	if addr = strings.TrimPrefix(addr, "http://"); strings.HasPrefix(addr, ":") {
		addr = "127.0.0.1" + addr // That is where a listener with no host is.
	}
	if secure || b.TLS != nil {
		return "https://" + addr + "/backup"
	}
	return "http://" + addr + "/backup"
}

// serveBackup answers GET /backup on the admin port. It sends the archive to the caller, who thus
// has no say in what is written on this machine.
func (s *Service) serveBackup(w http.ResponseWriter, r *http.Request) {
	if s.stores.cfg.Data == "" {
		http.Error(w, errNothingToBackUp.Error(), http.StatusNotFound)
		return
	}
	reply := &backupReply{w: w}
	reply.allow(time.Time{}) // Checking a large store takes longer than the server allows a call.
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Cache-Control", "no-store")
	err := s.stores.local.Backup(r.Context(), reply)
	if err == nil {
		s.log.Info("sent a backup", "to", r.RemoteAddr, "bytes", reply.sent)
		return
	}
	s.log.Error("a backup failed", "to", r.RemoteAddr, "error", err)
	if reply.sent > 0 {
		panic(http.ErrAbortHandler) // Breaking the connection is the only way left to tell the caller.
	}
	http.Error(w, err.Error(), http.StatusServiceUnavailable)
}

// A backupReply may take any time in all, as long as the caller keeps reading.
type backupReply struct {
	w    http.ResponseWriter
	sent int64
}

func (b *backupReply) Write(p []byte) (int, error) {
	b.allow(time.Now().Add(backupPatience))
	b.sent += int64(len(p))
	return b.w.Write(p)
}

// allow moves the deadline of the reply. If the connection is gone, the next write says so.
func (b *backupReply) allow(until time.Time) {
	_ = http.NewResponseController(b.w).SetWriteDeadline(until)
}

// localStoreReady fails while the embedded store is damaged or stalled. That holds even if the
// feeds could do without it, so that somebody comes to look.
func (s *Service) localStoreReady(context.Context) error { return s.stores.local.Health() }
