package stack

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// serverToken is the token that Postgres runs with, or 0 for this process's own. Postgres refuses to run with an
// administrator's rights, so in an elevated shell it gets the same user without them, as it would from pg_ctl.
var serverToken = sync.OnceValues(func() (windows.Token, error) {
	if !windows.GetCurrentProcessToken().IsElevated() {
		return 0, nil
	}
	var own windows.Token
	if err := windows.OpenProcessToken(windows.CurrentProcess(), windows.TOKEN_ALL_ACCESS, &own); err != nil {
		return 0, err
	}
	defer own.Close()

	var groups [2]windows.SIDAndAttributes
	for i, group := range [...]windows.WELL_KNOWN_SID_TYPE{windows.WinBuiltinAdministratorsSid, windows.WinBuiltinPowerUsersSid} {
		var err error
		if groups[i].Sid, err = windows.CreateWellKnownSid(group); err != nil {
			return 0, err
		}
	}
	const disableMaxPrivilege = 1
	var token windows.Token
	ok, _, err := windows.NewLazySystemDLL("advapi32.dll").NewProc("CreateRestrictedToken").Call(uintptr(own), disableMaxPrivilege,
		uintptr(len(groups)), uintptr(unsafe.Pointer(&groups)), 0, 0, 0, 0, uintptr(unsafe.Pointer(&token)))
	if ok == 0 {
		return 0, err
	}
	return token, admitUser(token)
})

// admitUser lets a token's processes open what they create. An elevated token leaves that to the administrators.
func admitUser(token windows.Token) error {
	user, err := token.GetTokenUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:(A;;GA;;;SY)(A;;GA;;;BA)(A;;GA;;;" + user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	access, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	return windows.SetTokenInformation(token, windows.TokenDefaultDacl, (*byte)(unsafe.Pointer(&access)), uint32(unsafe.Sizeof(access)))
}
