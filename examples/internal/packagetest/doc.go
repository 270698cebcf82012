// Package packagetest tests the module as its users get it: fetched by version, from
// outside the checkout.
package packagetest
