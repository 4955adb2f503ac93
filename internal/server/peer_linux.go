package server

import "golang.org/x/sys/unix"

func peerCredentials(socket int) (peer, error) {
	credentials, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return peer{}, err
	}
	return peer{credentials.Uid, credentials.Gid}, nil
}
