package server

import "golang.org/x/sys/unix"

func peerCredentials(socket int) (peer, error) {
	credentials, err := unix.GetsockoptXucred(socket, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return peer{}, err
	}
	return peer{credentials.Uid, credentials.Groups[0]}, nil
}
