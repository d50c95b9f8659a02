package users

import (
	"os/user"
	"slices"
	"testing"
	"testing/synctest"
)

func TestAHungServiceIsAskedOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovered := make(chan struct{})
		defer close(recovered)
		asked := make(chan string, 10)
		d := directory{names: map[int]string{}, lookup: func(uid string) (*user.User, error) {
			asked <- uid
			if uid == "1" {
				return &user.User{Username: "daemon"}, nil
			}
			if uid == "3" {
				<-recovered
			}
			return nil, user.UnknownUserError(uid)
		}}
		var got []string
		for _, uid := range []int{1, 2, 3, 4, 1} {
			got = append(got, d.name(uid))
		}
		if want := []string{"daemon", "2", "3", "4", "daemon"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if len(asked) != 3 {
			t.Errorf("asked %d times, want 3", len(asked))
		}
	})
}
