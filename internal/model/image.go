package model

import (
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
)

// maxImage is the size whose base64 is 5 MiB, the least that a service allows.
const maxImage = 5 << 20 / 4 * 3

// ErrNotImage means that data is in no format that models can see.
var ErrNotImage = errors.New("it is not a PNG, JPEG, GIF or WebP image")

// An Image is a picture for a model to look at.
type Image struct {
	// Type is a media type, like image/png.
	Type string `json:"type"`
	Data []byte `json:"data"`
}

// NewImage returns the image in the content of a file.
func NewImage(data []byte) (Image, error) {
	image := Image{http.DetectContentType(data), data}
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, image.Type) {
		return Image{}, ErrNotImage
	}
	if len(data) > maxImage {
		return Image{}, errors.New("the image is larger than 3.75 MiB; scale it down")
	}
	return image, nil
}

// Base64 returns the image's data in base64.
func (i Image) Base64() string { return base64.StdEncoding.EncodeToString(i.Data) }

// URL returns the image as a data URL.
func (i Image) URL() string { return "data:" + i.Type + ";base64," + i.Base64() }
