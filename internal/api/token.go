package api

import (
	"github.com/grainmill/grainmill/internal/auth"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// NewToken is a token that was just made.
type NewToken struct {
	auth.Token
	Secret string `json:"secret,omitempty"`
}

// EncodeToken converts a token.
func EncodeToken(t auth.Token) *pb.Token {
	rights := Each(t.Rights, func(r auth.Right) string { return Text(string(r)) })
	return &pb.Token{Name: Text(t.Name), Rights: rights, Apps: Each(t.Apps, Text), Certificate: t.Certificate, Created: t.Created, Expires: t.Expires}
}

// DecodeToken undoes EncodeToken.
func DecodeToken(t *pb.Token) auth.Token {
	rights := Each(t.GetRights(), func(r string) auth.Right { return auth.Right(r) })
	return auth.Token{Name: t.GetName(), Rights: rights, Apps: t.GetApps(), Certificate: t.GetCertificate(), Created: t.GetCreated(), Expires: t.GetExpires()}
}

// DecodeNewToken converts the answer to CreateToken.
func DecodeNewToken(r *pb.CreateTokenResponse) NewToken {
	return NewToken{Token: DecodeToken(r.GetToken()), Secret: r.GetSecret()}
}
