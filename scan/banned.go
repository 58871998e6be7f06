package scan

import "strings"

// bannedImport reports whether a dotted name lies in a module that a bundle may
// not import, and if so what to do instead.
func bannedImport(name string) (fix string, banned bool) {
	root, rest, _ := strings.Cut(name, ".")
	switch root {
	case "cacheon":
		switch module, _, _ := strings.Cut(rest, "."); module {
		case "audit", "bootstrap", "chain", "dispatch", "eval", "integrations", "receipts", "registry", "seam":
			return "remove it; this part of Cacheon belongs to the validator", true
		}
	case "pathlib", "glob":
		return "use os.path", true
	case "importlib", "imp", "runpy", "pkg_resources", "pkgutil":
		return "use an import statement, inside try/except ImportError if the module is optional", true
	case "builtins":
		return "use the builtin by its bare name", true
	case "_ctypes", "cffi", "ctypes":
		return "declare native code in cuda_sources, which the validator builds, and import it by its file's stem", true
	case "cloudpickle", "dill", "marshal", "pickle", "shelve":
		return "write the data as Python literals", true
	case "asyncio", "concurrent", "fabric", "fcntl", "fileinput", "ftplib", "http", "httplib", "imaplib", "mmap",
		"multiprocessing", "paramiko", "poplib", "pty", "requests", "resource", "selectors", "shutil", "signal",
		"smtplib", "socket", "ssl", "subprocess", "telnetlib", "tempfile", "termios", "urllib", "urllib2", "urllib3",
		"webbrowser", "wsgiref", "xmlrpc":
		return "remove it; a bundle may not use files, other processes or the network", true
	}
	return "", false
}

func bannedBuiltin(name string) (fix string, banned bool) {
	switch name {
	case "__import__":
		return "use an import statement", true
	case "compile", "eval", "exec":
		return "write the code out in the file; if this is a function of your own, rename it", true
	case "globals", "locals", "vars":
		return "name the variables, or keep the values in a dict", true
	case "open":
		return "write the data as Python literals; a bundle may not use files", true
	case "breakpoint", "input":
		return "remove the call", true
	}
	return "", false
}

func bannedAttribute(name string) (fix string, banned bool) {
	switch name {
	case "__class__":
		return "write type(x) in place of x.__class__", true
	case "__dict__":
		return "name the attributes, or keep the values in a dict of your own", true
	case "__base__", "__bases__", "__mro__", "__subclasses__", "__subclasshook__":
		return "use isinstance or issubclass", true
	case "__builtins__", "__code__", "__getattribute__", "__globals__", "__loader__":
		return "refer to the object by its name", true
	case "system":
		return "remove it; for platform.system() use sys.platform, and rename an attribute of your own", true
	case "putenv":
		return "assign to os.environ", true
	case "CDLL", "LoadLibrary", "Popen", "WinDLL", "check_call", "check_output", "dlopen",
		"execl", "execle", "execlp", "execlpe", "execv", "execve", "execvp", "execvpe", "fork", "forkpty",
		"kill", "killpg", "popen", "setgid", "setuid",
		"spawnl", "spawnle", "spawnlp", "spawnlpe", "spawnv", "spawnve", "urlopen":
		return "remove it; the name is refused on any object, so rename an attribute of your own", true
	}
	return "", false
}

func isDeserializer(module string) bool {
	switch module {
	case "_pickle", "cloudpickle", "cpickle", "dill", "joblib", "marshal", "pickle", "torch", "torch.serialization":
		return true
	}
	return false
}
