package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/store"
)

const (
	providerPath = "/login/openid"
	callbackPath = providerPath + "/callback"
	// providerTimeout is how long the provider may take to answer the server.
	providerTimeout = 30 * time.Second
)

func (a *Authenticator) provider(ctx context.Context) (*oidc.Provider, oauth2.Config, error) {
	settings := a.Settings()
	if settings.Issuer == "" {
		return nil, oauth2.Config{}, errors.New("the config file has no sign_in")
	}
	provider, err := oidc.NewProvider(ctx, settings.Issuer)
	if err != nil {
		return nil, oauth2.Config{}, err
	}
	return provider, oauth2.Config{
		ClientID: settings.ClientID, ClientSecret: secret.Value(settings.ClientSecretVariable),
		Endpoint: provider.Endpoint(), RedirectURL: a.URL + callbackPath, Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

// A try is one attempt to sign in, which the browser's cookie names. Its secrets follow from that name, so any server of a cluster can finish it.
type try struct{ state, nonce, verifier string }

func (a *Authenticator) tryOf(name string) try {
	return try{a.sign("state " + name), a.sign("nonce " + name), a.sign("verifier "+name) + a.sign("more "+name)}
}

func (a *Authenticator) goToProvider(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), providerTimeout)
	defer cancel()
	next := localPath(r.FormValue("next"))
	_, client, err := a.provider(ctx)
	if err != nil {
		a.turnAway(w, r, errUnknown, next, "The provider cannot be used: "+text.Line(err.Error(), 300))
		return
	}
	name := rand.Text() + "~" + hex.EncodeToString([]byte(next))
	t := a.tryOf(name)
	a.setCookie(w, a.cookieName()+"_try", a.issue("try", name, linkLife), linkLife)
	http.Redirect(w, r, client.AuthCodeURL(t.state, oidc.Nonce(t.nonce), oauth2.S256ChallengeOption(t.verifier)), http.StatusSeeOther)
}

func (a *Authenticator) returnFromProvider(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), providerTimeout)
	defer cancel()
	cookie, _ := r.Cookie(a.cookieName() + "_try")
	name, _, valid := a.verify("try", cmp.Or(cookie, &http.Cookie{}).Value)
	_, encoded, _ := strings.Cut(name, "~")
	next, _ := hex.DecodeString(encoded)
	a.setCookie(w, a.cookieName()+"_try", "", -time.Second)

	var account store.Account
	var err error
	switch t := a.tryOf(name); {
	case !valid || !equalSecrets(r.FormValue("state"), t.state):
		err = errors.New("it took too long, or was begun in another browser")
	case r.FormValue("error") != "":
		err = errors.New(cmp.Or(r.FormValue("error_description"), r.FormValue("error")))
	default:
		account, err = a.accountOfCode(ctx, t, r.FormValue("code"))
	}
	if err != nil {
		a.turnAway(w, r, errUnknown, string(next), "You are not signed in: "+text.Line(err.Error(), 300))
		return
	}
	http.Redirect(w, r, a.Link(account, localPath(string(next))), http.StatusSeeOther)
}

type claims struct {
	Email    string `json:"email"`
	Verified bool   `json:"email_verified"`
}

func (a *Authenticator) accountOfCode(ctx context.Context, t try, code string) (none store.Account, _ error) {
	provider, client, err := a.provider(ctx)
	if err != nil {
		return none, err
	}
	token, err := client.Exchange(ctx, code, oauth2.VerifierOption(t.verifier))
	if err != nil {
		return none, err
	}
	signed, _ := token.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, signed)
	if err != nil || !equalSecrets(id.Nonce, t.nonce) {
		return none, cmp.Or(err, errors.New("the provider's answer is for another try"))
	}
	var who claims
	if id.Claims(&who) != nil || !who.Verified { // a provider need not put these in the token
		if info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token)); err == nil && info.Subject == id.Subject {
			who = claims{info.Email, info.EmailVerified}
		}
	}
	accounts, err := a.Client.Store().Users.All(ctx)
	for _, account := range accounts {
		if isEmail := strings.Contains(account.Identity, "@"); isEmail && who.Verified && sameEmail(account.Identity, who.Email) || !isEmail && account.Identity != "" && account.Identity == id.Subject {
			return account, nil
		}
	}
	if !who.Verified {
		who.Email = id.Subject
	}
	return none, cmp.Or(err, fmt.Errorf("no user has the identity %s; an admin can add one with `belay user add NAME --identity`", who.Email))
}

// sameEmail ignores only the case of ASCII, since other letters fold to those too.
func sameEmail(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }
