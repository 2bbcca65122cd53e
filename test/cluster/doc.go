// Package cluster tests clusters of real processes: their members, their deploys and their peer ports.
package cluster
