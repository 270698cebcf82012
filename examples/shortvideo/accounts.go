package main

import (
	"errors"
	"net/http"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
)

// accountsModule adds the routes that the app's backend calls when a visitor logs in, and when a
// user closes their account.
var accountsModule = fx.Module("accounts", winnow.Supply(
	winnow.Route("POST /users/{user}/logins/{visitor}", func(svc *winnow.Service) http.Handler {
		// The user is not shown again what they saw as a visitor.
		return accountHandler(func(r *http.Request) error {
			return svc.MergeUser(r.Context(), r.PathValue("visitor"), r.PathValue("user"))
		})
	}),
	winnow.Route("DELETE /users/{user}", func(svc *winnow.Service) http.Handler {
		return accountHandler(func(r *http.Request) error {
			return svc.DeleteUsers(r.Context(), []string{r.PathValue("user")})
		})
	}),
))

// An accountHandler makes a change that is safe to repeat, so its caller may retry after any failure.
type accountHandler func(*http.Request) error

func (change accountHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch err := change(r); {
	case errors.Is(err, pipeline.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}
