// Package calibrate measures the probes from both sides. Its tests hold honest
// kernels of low precision to them, which must pass, and starters with a planted
// fault, which must not.
package calibrate
