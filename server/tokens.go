package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/pki"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// adminToken returns the token in the data directory. It first puts there the one that is given, or a new
// one if the file is missing or a crash left it empty.
func adminToken(dir, given string) (string, error) {
	path := filepath.Join(dir, "admin.token")
	text, err := pki.ReadText(path)
	token := strings.TrimSpace(string(text))
	if token != "" && (given == "" || given == token) {
		if err := auth.CheckSecret(token); err != nil {
			return "", fmt.Errorf("read %s: %w", path, err)
		}
		return token, nil
	}
	if token = given; token == "" {
		token = auth.NewSecret()
	}
	if err == nil {
		err = os.Remove(path) // an existing file would keep its mode
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = pki.WriteNew(path, []byte(token+"\n"), 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("write admin token: %w", err)
	}
	return token, nil
}

// tokenService implements the gRPC service Tokens.
type tokenService struct {
	pb.UnimplementedTokensServer
	server *Server
}

func (s tokenService) CreateToken(_ context.Context, r *pb.Token) (*pb.CreateTokenResponse, error) {
	t, secret := api.DecodeToken(r), auth.NewSecret()
	t.Created = time.Now().UnixMilli()
	if err := t.Check(); err != nil {
		return nil, err
	}
	if err := s.server.engine.CreateToken(t, auth.HashOf(secret)); err != nil {
		return nil, err
	}
	s.server.config.Logger.Info("token created", "name", t.Name, "rights", t.Rights, "apps", t.Apps)
	if t.Certificate {
		secret = "" // so nobody ever knows it
	}
	return &pb.CreateTokenResponse{Token: api.EncodeToken(t), Secret: secret}, nil
}

func (s tokenService) ListTokens(context.Context, *pb.ListTokensRequest) (*pb.ListTokensResponse, error) {
	return &pb.ListTokensResponse{Tokens: api.Each(s.server.engine.Tokens(), api.EncodeToken)}, nil
}

func (s tokenService) RevokeToken(_ context.Context, r *pb.RevokeTokenRequest) (*pb.RevokeTokenResponse, error) {
	if err := s.server.engine.RevokeToken(r.Name); err != nil {
		return nil, err
	}
	s.server.config.Logger.Info("token revoked", "name", r.Name)
	return &pb.RevokeTokenResponse{}, nil
}

func (r *request) createToken() (any, error) {
	var t auth.Token
	body := json.NewDecoder(r.body())
	body.DisallowUnknownFields() // a misspelt "expires" must not make a token for ever
	if err := body.Decode(&t); err != nil {
		return nil, fault.Invalid.Errorf(`read token: %w; send such as {"name":"shop","rights":["read"],"apps":["shop"]}`, err)
	}
	response, err := tokenService{server: r.server}.CreateToken(r.ctx, api.EncodeToken(t))
	return api.DecodeNewToken(response), err
}

func (r *request) listTokens() (any, error) {
	return page[auth.Token, string]{Items: append([]auth.Token{}, r.server.engine.Tokens()...)}, nil
}

func (r *request) revokeToken() (any, error) {
	_, err := tokenService{server: r.server}.RevokeToken(r.ctx, &pb.RevokeTokenRequest{Name: r.PathValue("name")})
	return done{}, err
}
